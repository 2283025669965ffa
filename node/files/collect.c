/* Packs what an attempt sends home, with the rights of the task's user and from below its directory
 * alone. The record is amended before the scratch directory goes, so an agent that is killed at any
 * moment finds either the files or their pack. */
#include "node/files/gather.h"
#include "node/files/stage.h"
#include "node/files/unpack.h"
#include "node/runner/launch.h"
#include "node/runner/redirect.h"
#include "node/runner/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

enum {
    COARSEST_STAMP_S = 2 /* of a file system */
};

struct collection {
    struct stage *stage;
    struct gathering gathering;
    bool takes_all; /* the route in hand asks for whatever is new */
    bool lacks_output;
    struct error lack;
};

void stage_set_detail(struct attempt_end *end, const char *detail)
{
    struct attempt_end described;
    launch_describe_failure(&described, end->ending, end->exit_code, detail);
    memcpy(end->detail, described.detail, sizeof(end->detail));
}

static bool is_renamed(const struct job_spec *spec, const char *path)
{
    size_t size = strlen(path);
    vec_each (output, &spec->outputs)
        if (strncmp(*output, path, size) == 0 && strncmp(*output + size, "=>", 2) == 0)
            return true;
    return false;
}

/* What the task did not write stays behind, or it would undo what others wrote at home. */
static enum choice choose(void *context, const struct find *find, struct error *error)
{
    (void)error;
    const struct collection *collection = context;
    const struct stage *stage = collection->stage;
    bool keeps_path = strcmp(find->from, find->entry->path) == 0;
    if (!stage->scratch && stage->is_author && keeps_path)
        return CHOICE_SKIP;
    if (collection->takes_all && is_renamed(&stage->spec, find->from))
        return CHOICE_SKIP;
    if (find->entry->kind == PACK_FOLDER)
        return collection->takes_all ? CHOICE_SKIP : CHOICE_TAKE;
    if (!stage->scratch) {
        find->entry->inode = find->status->st_ino;
        find->entry->modified_ns = unpack_modified_ns(find->status);
    }
    bool is_old = stage->scratch
                      ? unpack_left_it_so(find->from, find->status, stage->prepared_s - 1)
                      : find->status->st_ctime < stage->prepared_s - COARSEST_STAMP_S;
    bool may_stay = collection->takes_all || (keeps_path && !find->is_named);
    return is_old && may_stay ? CHOICE_SKIP : CHOICE_TAKE;
}

static void expand_in_place(char **pattern, const struct attempt_id *id)
{
    char *expanded = *pattern ? redirect_expand(*pattern, id) : NULL;
    free(*pattern);
    *pattern = expanded;
}

static bool gather_output(struct collection *collection, const char *text, struct error *error)
{
    const struct stage *stage = collection->stage;
    struct route route;
    if (!route_of_output(text, stage->spec.cwd, &route, error))
        return false;
    collection->gathering.top_files_only = strcmp(route.from, ROUTE_TOP_FILES) == 0;
    if (collection->gathering.top_files_only) {
        route.from[0] = '\0';
        if (!route.folder)
            route.to[0] = '\0';
    }
    collection->takes_all = !*route.from;
    expand_in_place(&route.from, &stage->assignment.id);
    expand_in_place(&route.to, &stage->assignment.id);
    expand_in_place(&route.folder, &stage->assignment.id);
    enum gathered outcome = gather(&collection->gathering, &route, error);
    if (outcome == GATHERED_NOTHING && !collection->lacks_output) {
        collection->lacks_output = true;
        error_failed(&collection->lack, "an output is missing: %s", error->text);
    }
    route_free(&route);
    return outcome != GATHER_FAILED;
}

static bool gather_stream(struct collection *collection, const char *path, struct error *error)
{
    const struct stage *stage = collection->stage;
    char *below = route_of_stream(path, stage->spec.cwd);
    expand_in_place(&below, &stage->assignment.id);
    collection->takes_all = false;
    bool ok = !below ||
              gather(&collection->gathering, &(struct route){below, below}, error) != GATHER_FAILED;
    free(below);
    return ok;
}

static int open_directory(const struct stage *stage)
{
    const int flags = O_PATH | O_DIRECTORY;
    if (!stage->scratch)
        return reach_open(AT_FDCWD, stage->spec.cwd, flags, REACH_AS_GUEST);
    int fd = reach_open(AT_FDCWD, stage->scratch, flags | O_NOFOLLOW, REACH_AS_GUEST);
    if (fd >= 0 || errno != ENOENT)
        return fd;
    char *fallback = scratch_fallback(stage->scratch);
    fd = reach_open(AT_FDCWD, fallback, flags | O_NOFOLLOW, REACH_AS_GUEST);
    free(fallback);
    return fd;
}

static bool gather_all(struct collection *collection, bool with_outputs, struct error *error)
{
    const struct job_spec *spec = &collection->stage->spec;
    int directory = collection->gathering.directory = open_directory(collection->stage);
    if (directory < 0)
        return error_failed(error, "cannot enter the task's directory: %s", reach_failure(errno));
    bool shares_file =
        spec->stdout_path && spec->stderr_path && strcmp(spec->stdout_path, spec->stderr_path) == 0;
    bool ok = gather_stream(collection, spec->stdout_path, error) &&
              (shares_file || gather_stream(collection, spec->stderr_path, error));
    for (size_t i = 0; ok && with_outputs && i < spec->outputs.count; i++)
        ok = gather_output(collection, spec->outputs.items[i], error);
    close(directory);
    return ok;
}

/* No two attempts share a pack, so each can be released by itself. */
static bool end_pack(struct stage *stage, struct pack_writer *writer, struct error *error)
{
    struct key attempt = attempt_id_key(&stage->assignment.id);
    char label[2 * sizeof(attempt) + 1];
    snprintf(label, sizeof(label), "%016" PRIx64 "%016" PRIx64, attempt.high, attempt.low);
    stage->has_copy =
        pack_write_end(writer, label, error) &&
        draft_commit(writer->context, pack_owner(stage->spec.owner), &stage->copy, error);
    return stage->has_copy;
}

static bool pack_up(struct collection *collection, bool with_outputs, struct error *error)
{
    struct stage *stage = collection->stage;
    struct draft *draft = draft_create(stage->files->shelf.folder, &stage->chore.cancelled, error);
    struct pack_writer writer = {draft_write, draft};
    collection->gathering =
        (struct gathering){-1, REACH_ONLY_BELOW, &writer, .choose = choose, .context = collection};
    bool ok =
        draft && reach_as_user(stage->user, error) && gather_all(collection, with_outputs, error);
    reach_as_agent();
    ok = ok && (writer.entries == 0 || end_pack(stage, &writer, error));
    collection->gathering.writer = NULL;
    pack_writer_free(&writer);
    draft_destroy(draft);
    return ok;
}

static void collect(struct stage *stage, bool with_outputs)
{
    struct attempt_end *end = &stage->end;
    struct collection collection = {stage};
    struct error error;
    bool succeeded = attempt_succeeded(end);
    if (!pack_up(&collection, with_outputs, &error)) {
        error_prefix(&error, "cannot collect its outputs");
        /* What the task printed may say why. */
        struct error again;
        if (with_outputs)
            pack_up(&collection, false, &again);
    } else if (succeeded && collection.lacks_output) {
        error = collection.lack;
    } else if (collection.gathering.left_out > 0) {
        error_failed(&error, "left out of its outputs (%zu in all): %s",
                     collection.gathering.left_out, collection.gathering.first_left_out.text);
        succeeded = false;
    } else {
        return;
    }
    if (succeeded)
        end->ending = ENDING_FILES;
    if (succeeded || !end->detail[0])
        stage_set_detail(end, error.text);
}

void stage_collect(void *context)
{
    struct stage *stage = context;
    struct attempt_end *end = &stage->end;
    bool has_run = attempt_succeeded(end) || attempt_failed(end);
    bool has_outputs = has_run && stage->spec.outputs.count > 0;
    bool has_streams =
        (has_run || end->ending == ENDING_CANCELLED) && stage_has_streams(&stage->spec);
    if ((has_outputs || has_streams) && stage->boot != stage->files->boot) {
        /* Its files were never synced. */
        launch_describe_failure(end, ENDING_VANISHED, -1,
                                "the machine restarted before its outputs were collected");
    } else if (has_outputs || has_streams) {
        collect(stage, has_outputs);
        if (stage->chore.cancelled)
            return;
        end->delivery = stage->has_copy ? DELIVERY_PENDING : DELIVERY_NONE;
        end->parcel = stage->copy.id.digest;
        stage->is_collected = true;
        stage_write_record(stage, NULL);
    }
    stage_clear(stage);
}
