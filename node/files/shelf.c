#include "node/files/shelf.h"

#include "node/io/disk_space.h"
#include "node/io/file.h"
#include "node/io/paths.h"

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

string_vec shelf_list_folder(const char *folder)
{
    if (mkdir(folder, 0700) == 0)
        file_sync_directory_of(folder);
    string_vec names = {0};
    DIR *listing = opendir(folder);
    if (!listing)
        return names;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (entry->d_name[0] != '.')
            vec_push(&names, alloc_string(entry->d_name));
    closedir(listing);
    return names;
}

void shelf_open(struct shelf *shelf, char *folder, int64_t now_ms)
{
    *shelf = (struct shelf){folder};
    string_vec names = shelf_list_folder(folder);
    vec_each (name, &names) {
        char *path = paths_join(folder, *name);
        struct copy copy;
        struct stat status;
        if (copy_parse_name(*name, &copy) && stat(path, &status) == 0) {
            copy.size = (uint64_t)status.st_size;
            shelf_adopt(shelf, &copy, now_ms);
            free(path);
        } else {
            vec_push(&shelf->trash, path);
        }
    }
    string_vec_free(&names);
}

static void pack_destroy(struct pack *pack)
{
    vec_free(&pack->promises);
    free(pack);
}

void shelf_close(struct shelf *shelf)
{
    map_each (entry, &shelf->packs)
        pack_destroy(entry->value);
    map_free(&shelf->packs);
    map_free_values(&shelf->owners);
    string_vec_free(&shelf->trash);
    string_vec_free(&shelf->trash_in_hand);
    free(shelf->folder);
}

static void empty_trash(void *context)
{
    struct shelf *shelf = context;
    vec_each (path, &shelf->trash_in_hand)
        unlink(*path);
    string_vec_free(&shelf->trash_in_hand);
}

void shelf_step(struct shelf *shelf, struct crew *crew)
{
    if (shelf->trash.count == 0 || shelf->emptying.busy)
        return;
    shelf->trash_in_hand = shelf->trash;
    shelf->trash = (string_vec){0};
    crew_give(crew, &shelf->emptying, empty_trash, shelf);
}

struct pack *shelf_find(const struct shelf *shelf, const struct pack_id *id)
{
    return map_get(&shelf->packs, pack_key(id));
}

uint64_t shelf_bytes_of(const struct shelf *shelf, uint64_t owner)
{
    const uint64_t *bytes = map_get(&shelf->owners, key_of(owner));
    return bytes ? *bytes : 0;
}

static void set_bytes_of(struct shelf *shelf, uint64_t owner, uint64_t bytes)
{
    free(map_remove(&shelf->owners, key_of(owner)));
    if (bytes > 0)
        map_put(&shelf->owners, key_of(owner), alloc_copy(&bytes, sizeof(bytes)));
}

bool shelf_is_over_share(const struct shelf *shelf, uint64_t owner)
{
    return shelf_bytes_of(shelf, owner) > disk_space_of(shelf->folder).spare_bytes;
}

struct pack *shelf_adopt(struct shelf *shelf, const struct copy *copy, int64_t now_ms)
{
    struct pack *pack = shelf_find(shelf, &copy->id);
    if (pack) {
        vec_push(&shelf->trash, copy_path(shelf->folder, copy));
    } else {
        pack = alloc_one(struct pack);
        pack->copy = *copy;
        map_put(&shelf->packs, pack_key(&copy->id), pack);
        set_bytes_of(shelf, copy->id.owner, shelf_bytes_of(shelf, copy->id.owner) + copy->size);
    }
    pack->used_ms = now_ms;
    pack->is_spare = false;
    return pack;
}

struct pack *shelf_pin(struct pack *pack)
{
    pack->pins++;
    return pack;
}

static void drop_if_due(struct shelf *shelf, struct pack *pack)
{
    if (!pack->is_discarded || pack->pins > 0)
        return;
    vec_push(&shelf->trash, copy_path(shelf->folder, &pack->copy));
    pack_destroy(pack);
}

void shelf_unpin(struct shelf *shelf, struct pack *pack, int64_t now_ms)
{
    if (!pack)
        return;
    pack->pins--;
    pack->used_ms = now_ms;
    drop_if_due(shelf, pack);
}

void shelf_discard(struct shelf *shelf, struct pack *pack)
{
    if (!pack || pack->is_discarded)
        return;
    map_remove(&shelf->packs, pack_key(&pack->copy.id));
    uint64_t owner = pack->copy.id.owner;
    set_bytes_of(shelf, owner, shelf_bytes_of(shelf, owner) - pack->copy.size);
    pack->is_discarded = true;
    drop_if_due(shelf, pack);
}

static int compare_latest_first(const void *a, const void *b)
{
    return COMPARE((*(struct pack *const *)b)->used_ms, (*(struct pack *const *)a)->used_ms);
}

static bool has_expired(const struct pack *pack, int64_t unused_since_ms)
{
    return !pack->needed_by && pack->used_ms < unused_since_ms;
}

void shelf_trim(struct shelf *shelf, int64_t unused_since_ms, uint64_t cache_bytes)
{
    VEC(struct pack *) loose = {0};
    map_each (entry, &shelf->packs) {
        struct pack *pack = entry->value;
        if (pack->pins == 0 && (pack->is_spare || has_expired(pack, unused_since_ms)))
            vec_push(&loose, pack);
    }
    vec_sort(&loose, compare_latest_first);
    vec_each (pack, &loose) {
        uint64_t size = (*pack)->copy.size;
        if (has_expired(*pack, unused_since_ms) || size > cache_bytes)
            shelf_discard(shelf, *pack);
        else
            cache_bytes -= size;
    }
    vec_free(&loose);
}
