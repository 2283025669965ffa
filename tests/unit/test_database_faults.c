/* Failing disks, damaged files and files from the future. */
#include "tests/check.h"
#include "tests/unit/batches.h"
#include "tests/unit/temp_dir.h"

#include <sqlite3.h>
#include <unistd.h>

/* A file system for SQLite whose writes and syncs all fail once a number of them have passed. */

static struct {
    sqlite3_vfs vfs;
    sqlite3_vfs *real_vfs;
    sqlite3_io_methods methods[2]; /* for the file and for its log */
    const sqlite3_io_methods *real_methods[2];
    int passes_left; /* negative for ever */
    int failure;
    int failures;
} disk;

static const sqlite3_io_methods *real_methods_of(const sqlite3_file *file)
{
    return disk.real_methods[file->pMethods - disk.methods];
}

static bool disk_fails(void)
{
    if (disk.passes_left > 0) {
        disk.passes_left--;
        return false;
    }
    disk.failures += disk.passes_left == 0;
    return disk.passes_left == 0;
}

static int faulty_write(sqlite3_file *file, const void *data, int size, sqlite3_int64 offset)
{
    if (!disk_fails())
        return real_methods_of(file)->xWrite(file, data, size, offset);
    return disk.failure;
}

static int faulty_sync(sqlite3_file *file, int flags)
{
    return disk_fails() ? disk.failure : real_methods_of(file)->xSync(file, flags);
}

static int faulty_open(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags, int *out)
{
    (void)vfs;
    int status = disk.real_vfs->xOpen(disk.real_vfs, name, file, flags, out);
    if (status != SQLITE_OK)
        return status;
    size_t kind = !(flags & SQLITE_OPEN_MAIN_DB);
    disk.real_methods[kind] = file->pMethods;
    disk.methods[kind] = *file->pMethods;
    disk.methods[kind].xWrite = faulty_write;
    disk.methods[kind].xSync = faulty_sync;
    file->pMethods = &disk.methods[kind];
    return SQLITE_OK;
}

static void fail_after(int passes, int failure)
{
    disk.passes_left = passes;
    disk.failure = failure;
    disk.failures = 0;
}

static void mend_disk(void)
{
    disk.passes_left = -1;
}

static int install_disk(void **state)
{
    (void)state;
    mend_disk();
    disk.real_vfs = sqlite3_vfs_find(NULL);
    disk.vfs = *disk.real_vfs;
    disk.vfs.zName = "faulty";
    disk.vfs.xOpen = faulty_open;
    return sqlite3_vfs_register(&disk.vfs, 1);
}

static void remove_store(void)
{
    unlink("store.db");
    unlink("store.db-wal");
}

/* False once the batch needs no more writes than pass. */
static bool write_fails_cleanly(const struct disk_batch *batch, int passes, int failure)
{
    remove_store();
    struct database *database = open_test_database();
    write_records(database, 2, 1, 25, 300);
    fail_after(passes, failure);
    struct error error;
    bool written = database_write(database, batch, &error);
    assert_int_equal(written, disk.failures == 0);
    if (!written) {
        assert_non_null(strstr(error.text, failure == SQLITE_FULL ? "is full" : "check that disk"));
        assert_false(database_write(database, batch, NULL));
        assert_string_equal(describe_database(database), "stored 2:1-25 compacted retired");
    }
    mend_disk();
    assert_true(database_write(database, batch, NULL));
    database_close(database);
    database = open_test_database();
    assert_string_equal(describe_database(database),
                        "stored 2:10-25 3:10-30 compacted 2:1-9 retired 1:1-1");
    database_close(database);
    return !written;
}

TEST(each_write_and_sync_of_a_batch_may_fail)
{
    struct disk_batch batch = {0};
    batch_add(&batch, 3, 10, 30, 300);
    ids_add(&batch.retired, 1, 1, 1);
    static const int failures[] = {SQLITE_FULL, SQLITE_IOERR_WRITE};
    for (size_t i = 0; i < COUNT_OF(failures); i++) {
        int passes = 0;
        while (write_fails_cleanly(&batch, passes, failures[i]))
            passes++;
        assert_true(passes > 5);
    }
    batch_free(&batch);
}

TEST(each_write_and_sync_of_making_a_store_may_fail)
{
    int passes = 0;
    do {
        remove_store();
        fail_after(passes++, SQLITE_FULL);
        bool damaged;
        database_close(database_open("store.db", &damaged, NULL));
        assert_false(damaged);
        mend_disk();
        struct database *database = open_test_database();
        write_records(database, 2, 1, 1, 1);
        database_close(database);
    } while (disk.failures > 0);
    assert_true(passes > 5);
}

static void assert_file_is(const char *path, const struct buf *expected)
{
    struct buf found = temp_dir_read(path);
    assert_true(slice_equal(buf_slice(&found), buf_slice(expected)));
    buf_free(&found);
}

TEST(a_newer_store_is_refused_untouched)
{
    for (int only_in_log = 0; only_in_log <= 1; only_in_log++) {
        remove_store();
        database_close(open_test_database());
        sqlite3 *future;
        assert_int_equal(sqlite3_open("store.db", &future), SQLITE_OK);
        sqlite3_db_config(future, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, only_in_log, (int *)NULL);
        sqlite3_exec(future, "PRAGMA locking_mode = EXCLUSIVE; PRAGMA user_version = 2", NULL, NULL,
                     NULL);
        sqlite3_close(future);
        struct buf file = temp_dir_read("store.db");
        struct buf log = only_in_log ? temp_dir_read("store.db-wal") : (struct buf){0};

        bool damaged;
        struct error error;
        assert_null(database_open("store.db", &damaged, &error));
        assert_false(damaged);
        assert_non_null(strstr(error.text, "newer version"));
        assert_file_is("store.db", &file);
        if (only_in_log)
            assert_file_is("store.db-wal", &log);
        else
            assert_int_not_equal(access("store.db-wal", F_OK), 0);
        buf_free(&file);
        buf_free(&log);
    }
}

static const char sound_contents[] = "stored 2:10-200 compacted 2:1-9 retired 1:1-1";

static struct buf sound_file(void)
{
    struct database *database = open_test_database();
    struct disk_batch batch = {0};
    batch_add(&batch, 2, 1, 200, 100);
    ids_add(&batch.retired, 1, 1, 1);
    assert_true(database_write(database, &batch, NULL));
    assert_true(database_write_identity(database, &(struct stored_identity){7, 1, 1}, NULL));
    batch_free(&batch);
    database_close(database);
    return temp_dir_read("store.db");
}

/* Damage may miss all that is read, but must never pass for other contents. */
static bool is_found_damaged(struct slice file)
{
    remove_store();
    temp_dir_write("store.db", file);
    bool damaged;
    struct error error;
    struct database *database = database_open("store.db", &damaged, &error);
    if (!database) {
        assert_true(damaged);
        assert_non_null(strstr(error.text, "store.db is damaged"));
        return true;
    }
    struct stored_identity identity;
    database_read_identity(database, &identity, NULL);
    const char *contents = describe_database(database);
    damaged = database_is_damaged(database);
    if (damaged) {
        assert_false(database_write(database, &(struct disk_batch){0}, NULL));
    } else {
        assert_string_equal(contents, sound_contents);
        assert_int_equal(identity.id, 7);
    }
    database_close(database);
    return damaged;
}

TEST(a_cut_or_overwritten_file_is_found_damaged)
{
    struct buf file = sound_file();
    assert_false(is_found_damaged(buf_slice(&file)));
    assert_true(is_found_damaged(slice_of_string("this is no database")));
    for (size_t size = 50; size < file.size; size += 3000)
        assert_true(is_found_damaged((struct slice){file.data, size}));
    size_t found = 0;
    const size_t sector = 512;
    for (size_t at = 0; at < file.size; at += sector) {
        for (int filler = 0; filler <= 0xff; filler += 0xff) {
            uint8_t *copy = alloc_copy(file.data, file.size);
            memset(copy + at, filler, sector);
            found += is_found_damaged((struct slice){copy, file.size});
            free(copy);
        }
    }
    assert_true(found > file.size / sector);
    buf_free(&file);
}

TEST(a_changed_bit_in_a_record_is_found_and_the_file_is_set_aside)
{
    struct buf file = sound_file();
    for (size_t at = 0; at + 100 < file.size; at++)
        if (strspn((char *)file.data + at, "b") >= 100)
            file.data[at + 50] ^= 1;
    for (int number = 1; number <= 2; number++) {
        assert_true(is_found_damaged(buf_slice(&file)));
        struct buf moved_to = {0};
        assert_true(database_set_aside("store.db", &moved_to, NULL));
        assert_string_equal(buf_text(&moved_to),
                            number == 1 ? "store.db.damaged-1" : "store.db.damaged-2");
        assert_file_is(buf_text(&moved_to), &file);
        buf_free(&moved_to);
        struct database *database = open_test_database();
        assert_string_equal(describe_database(database), "stored compacted retired");
        database_close(database);
    }
    buf_free(&file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_IN_TEMP_DIR(each_write_and_sync_of_a_batch_may_fail),
        TEST_IN_TEMP_DIR(each_write_and_sync_of_making_a_store_may_fail),
        TEST_IN_TEMP_DIR(a_newer_store_is_refused_untouched),
        TEST_IN_TEMP_DIR(a_cut_or_overwritten_file_is_found_damaged),
        TEST_IN_TEMP_DIR(a_changed_bit_in_a_record_is_found_and_the_file_is_set_aside),
    };
    return cmocka_run_group_tests(tests, install_disk, NULL);
}
