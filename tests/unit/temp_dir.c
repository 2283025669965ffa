#include "tests/unit/temp_dir.h"

#include "node/io/file.h"
#include "node/io/paths.h"
#include "tests/check.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

static char origin[PATH_MAX];

int temp_dir_enter(void **state)
{
    const char *parent = getenv("TMPDIR");
    char *path = paths_join(parent ? parent : "/tmp", "shoal-test-XXXXXX");
    *state = path;
    return getcwd(origin, sizeof(origin)) && mkdtemp(path) ? chdir(path) : -1;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status;
    (void)type;
    (void)walk;
    return remove(path);
}

int temp_dir_leave(void **state)
{
    int status = chdir(origin) | nftw(*state, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    free(*state);
    return status;
}

void temp_dir_write(const char *path, struct slice contents)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    assert_true(file_write_all(fd, contents));
    assert_int_equal(close(fd), 0);
}

struct buf temp_dir_read(const char *path)
{
    struct buf contents = {0};
    assert_true(file_read(path, SIZE_MAX, &contents));
    return contents;
}

const char *temp_dir_origin(void)
{
    return origin;
}
