/* A sync that makes a file longer must also sync the file system's journal, and takes several times
 * as long as one that overwrites. SQLite reuses its WAL only after the first checkpoint, so until
 * then the file is lengthened ahead of it, with zeros, which no frame's checksum matches. */
#include "node/io/database_sql.h"

#include <sys/statvfs.h>
#include <unistd.h>

enum {
    BLOCK_BYTES = 4096,
    STEP_BYTES = 512 << 10,
    FULL_BYTES = 4 << 20, /* where checkpoints begin */
};

void wal_make_room(struct database *database)
{
    static const uint8_t zeros[BLOCK_BYTES];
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

bool database_disk_is_full(const char *path)
{
    struct statvfs disk;
    return statvfs(path, &disk) == 0 && disk.f_blocks > 0 && disk.f_bavail == 0 &&
           (disk.f_bfree == 0 || geteuid() != 0);
}

/* The store could go on in the room that it has, but no task could keep its output. */
void wal_refuse_if_full(struct database *database)
{
    if (database_disk_is_full(database->path))
        sql_found_full(database);
}
