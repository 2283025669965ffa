/* SQLite's usual file system layer, except that the store's file is never truncated. Each
 * checkpoint would truncate it to the length that it has already, and so free the reserve past its
 * end. A store never shrinks, so nothing else is lost. */
#include "node/io/database_sql.h"

#include <pthread.h>

#define VFS_NAME "shoal"

struct store_file {
    sqlite3_file base;
    sqlite3_int64 inner[]; /* the usual layer's own */
};

static sqlite3_vfs *usual;
static sqlite3_vfs own;

static sqlite3_file *inner(sqlite3_file *file)
{
    return (sqlite3_file *)((struct store_file *)file)->inner;
}

static int keep_length(sqlite3_file *file, sqlite3_int64 size)
{
    (void)file;
    (void)size;
    return SQLITE_OK;
}

/* Defines pass_METHOD(), whose first parameter is `file`. */
#define PASS_ON(method, parameters, ...)                                                           \
    static int pass_##method parameters                                                            \
    {                                                                                              \
        return inner(file)->pMethods->method(inner(file), ##__VA_ARGS__);                          \
    }

PASS_ON(xClose, (sqlite3_file * file))
PASS_ON(xRead, (sqlite3_file * file, void *data, int size, sqlite3_int64 at), data, size, at)
PASS_ON(xWrite, (sqlite3_file * file, const void *data, int size, sqlite3_int64 at), data, size, at)
PASS_ON(xSync, (sqlite3_file * file, int flags), flags)
PASS_ON(xFileSize, (sqlite3_file * file, sqlite3_int64 *size), size)
PASS_ON(xLock, (sqlite3_file * file, int level), level)
PASS_ON(xUnlock, (sqlite3_file * file, int level), level)
PASS_ON(xCheckReservedLock, (sqlite3_file * file, int *is_locked), is_locked)
PASS_ON(xFileControl, (sqlite3_file * file, int operation, void *argument), operation, argument)
PASS_ON(xSectorSize, (sqlite3_file * file))
PASS_ON(xDeviceCharacteristics, (sqlite3_file * file))

/* Version 1 has no shared memory, which a WAL does not need in exclusive locking mode. */
static const sqlite3_io_methods methods = {
    1,
    pass_xClose,
    pass_xRead,
    pass_xWrite,
    keep_length,
    pass_xSync,
    pass_xFileSize,
    pass_xLock,
    pass_xUnlock,
    pass_xCheckReservedLock,
    pass_xFileControl,
    pass_xSectorSize,
    pass_xDeviceCharacteristics,
};

static int open_file(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags, int *got)
{
    (void)vfs;
    if (!(flags & SQLITE_OPEN_MAIN_DB))
        return usual->xOpen(usual, name, file, flags, got);
    int status = usual->xOpen(usual, name, inner(file), flags, got);
    file->pMethods = inner(file)->pMethods ? &methods : NULL;
    return status;
}

static void install(void)
{
    usual = sqlite3_vfs_find(NULL);
    own = *usual;
    own.zName = VFS_NAME;
    own.szOsFile += (int)sizeof(struct store_file);
    own.xOpen = open_file;
    sqlite3_vfs_register(&own, 0);
}

const char *database_vfs(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install);
    return VFS_NAME;
}
