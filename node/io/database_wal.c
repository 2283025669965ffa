/* A sync that makes a file longer must also sync the file system's journal, and takes several times
 * as long as one that overwrites. SQLite reuses its WAL only after the first checkpoint, so until
 * then the file is lengthened ahead of it, with zeros, which no frame's checksum matches.
 *
 * At a close SQLite would delete the file, and its room with it. It is kept as a spare instead, so
 * that the store can be opened again on a disk that has filled up. */
#include "node/io/database_sql.h"

#include "node/io/file.h"
#include "node/io/paths.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <unistd.h>

enum {
    HEADER_BYTES = 32,
    BLOCK_BYTES = 4096,
    STEP_BYTES = 512 << 10,
    FULL_BYTES = 4 << 20, /* where checkpoints begin */
};

static const uint8_t zeros[BLOCK_BYTES];

void wal_make_room(struct database *database)
{
    sqlite3_file *wal = NULL;
    sqlite3_int64 size = 0;
    if (database->wal_bytes >= FULL_BYTES ||
        sqlite3_file_control(database->sqlite, "main", SQLITE_FCNTL_JOURNAL_POINTER,
                             (void *)&wal) != SQLITE_OK ||
        !wal || !wal->pMethods || wal->pMethods->xFileSize(wal, &size) != SQLITE_OK ||
        size == database->wal_bytes)
        return;
    /* A failure is left for the write that needs the room to meet. */
    sqlite3_int64 end = MIN(size + STEP_BYTES, FULL_BYTES);
    while (size < end && wal->pMethods->xWrite(wal, zeros, BLOCK_BYTES, size) == SQLITE_OK)
        size += BLOCK_BYTES;
    database->wal_bytes = size;
}

struct wal_paths {
    struct buf wal;
    char *spare;
};

static struct wal_paths paths_of(const struct database *database)
{
    char *copy = alloc_string(database->path);
    struct wal_paths paths = {.spare = paths_join(dirname(copy), "spare-wal")};
    buf_printf(&paths.wal, "%s-wal", database->path);
    free(copy);
    return paths;
}

static void paths_free(struct wal_paths *paths)
{
    buf_free(&paths->wal);
    free(paths->spare);
}

void wal_keep_spare(struct database *database)
{
    int frames = 0;
    int copied = 0;
    if (sqlite3_wal_checkpoint_v2(database->sqlite, NULL, SQLITE_CHECKPOINT_FULL, &frames,
                                  &copied) != SQLITE_OK ||
        frames != copied)
        return;
    struct wal_paths paths = paths_of(database);
    rename(buf_text(&paths.wal), paths.spare);
    paths_free(&paths);
}

/* Without its header, SQLite takes it for empty, whatever has become of the store meanwhile. */
void wal_take_spare(const struct database *database)
{
    struct wal_paths paths = paths_of(database);
    int fd = access(buf_text(&paths.wal), F_OK) != 0 ? open(paths.spare, O_WRONLY | O_CLOEXEC) : -1;
    if (fd >= 0 && file_write_all(fd, (struct slice){zeros, HEADER_BYTES}) && fdatasync(fd) == 0)
        rename(paths.spare, buf_text(&paths.wal));
    file_close_keeping_errno(fd);
    paths_free(&paths);
}
