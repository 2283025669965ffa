/* The agent opens its own packs, and does all else with the rights of the task's user. */
#include "node/files/reach.h"
#include "node/files/route.h"
#include "node/files/stage.h"
#include "node/files/unpack.h"
#include "node/io/paths.h"
#include "node/runner/redirect.h"
#include "node/runner/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <time.h>
#include <unistd.h>

static bool can_run_in_place(const struct stage *stage)
{
    if (stage->spec.inputs.count > 0 || !reach_as_user(stage->user, NULL))
        return false;
    int fd = reach_open(AT_FDCWD, stage->spec.cwd, O_PATH | O_DIRECTORY, REACH_AS_GUEST);
    int inside = fd < 0 ? -1 : reach_open(fd, ".", O_PATH, REACH_ONLY_BELOW);
    reach_as_agent();
    if (fd >= 0)
        close(fd);
    return inside >= 0 && close(inside) == 0;
}

/* Returns a descriptor, or -1. */
static int make_scratch(struct stage *stage)
{
    if (!reach_as_user(stage->user, &stage->error))
        return -1;
    bool made = mkdir(stage->scratch, 0700) == 0;
    if (!made) {
        char *fallback = scratch_fallback(stage->scratch);
        free(stage->scratch);
        stage->scratch = fallback;
        made = mkdir(fallback, 0700) == 0;
    }
    int fd = made ? open(stage->scratch, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC) : -1;
    if (fd < 0)
        error_failed(&stage->error, "cannot make the scratch directory %s: %s", stage->scratch,
                     strerror(errno));
    reach_as_agent();
    return fd;
}

static bool unpack_input(struct stage *stage, int scratch, struct pack *pack)
{
    struct unpacking unpacking = {scratch, .mark_s = stage->prepared_s - 1,
                                  .cancelled = &stage->chore.cancelled};
    FILE *file = copy_open(stage->files->shelf.folder, &pack->copy);
    if (!file) {
        stage->damaged = errno == ENOENT ? pack : NULL;
        return error_failed(&stage->error, "cannot read the stored copy: %s", strerror(errno));
    }
    bool ok = reach_as_user(stage->user, &stage->error) &&
              unpack(&unpacking, file, &pack->copy.id.digest, &stage->error);
    reach_as_agent();
    fclose(file);
    stage->damaged = unpacking.damaged ? pack : NULL;
    return ok;
}

char *stage_shared_stream(const struct job_spec *spec, const char *pattern,
                          const struct attempt_id *id)
{
    char *below = route_of_stream(pattern, spec->cwd);
    bool is_shared = below && ranges_size(&spec->tasks) > 1 && !redirect_has_index(below);
    char *path = is_shared ? redirect_expand(below, id) : NULL;
    free(below);
    return path;
}

/* If it came with the inputs, what it held would be appended to itself at home. */
static void empty_shared_stream(const struct stage *stage, int scratch, const char *pattern)
{
    char *path = stage_shared_stream(&stage->spec, pattern, &stage->assignment.id);
    int fd = path ? reach_open(scratch, path, O_WRONLY | O_TRUNC, REACH_ONLY_BELOW) : -1;
    if (fd >= 0)
        close(fd);
    free(path);
}

static bool make_room_for_stream(struct stage *stage, int scratch, const char *path)
{
    char *below = route_of_stream(path, stage->spec.cwd);
    if (!below)
        return !path || *path == '/' ||
               error_failed(&stage->error,
                            "%.100s is outside the scratch directory: name a path below the submit "
                            "directory, or an absolute one",
                            path);
    empty_shared_stream(stage, scratch, path);
    char *expanded = redirect_expand(below, &stage->assignment.id);
    bool ok = unpack_make_parents(scratch, expanded, &stage->error);
    free(expanded);
    free(below);
    return ok;
}

/* A script that is sent along often lacks the bit, which HTCondor sets too. */
static void make_command_executable(const struct stage *stage, int scratch)
{
    const char *command = stage->spec.command.count ? stage->spec.command.items[0] : "";
    int fd = strchr(command, '/') ? reach_open(scratch, command, O_RDONLY, REACH_ONLY_BELOW) : -1;
    if (fd < 0)
        return;
    struct stat status;
    if (fstat(fd, &status) == 0)
        fchmod(fd, (status.st_mode & ACCESSPERMS) | S_IXUSR);
    close(fd);
}

static bool fill_scratch(struct stage *stage, int scratch)
{
    for (size_t i = 0; i < stage->inputs.count; i++)
        if (!unpack_input(stage, scratch, stage->inputs.items[i]))
            return error_prefix(&stage->error, "input %.60s", stage->spec.inputs.items[i]);
    if (!reach_as_user(stage->user, &stage->error))
        return false;
    make_command_executable(stage, scratch);
    bool ok = make_room_for_stream(stage, scratch, stage->spec.stdout_path) &&
              make_room_for_stream(stage, scratch, stage->spec.stderr_path);
    reach_as_agent();
    return ok;
}

void stage_prepare(void *context)
{
    struct stage *stage = context;
    stage->prepared_s = time(NULL);
    if (can_run_in_place(stage)) {
        stage->is_prepared =
            stage->spec.outputs.count == 0 || stage_write_record(stage, &stage->error);
        return;
    }
    free(stage->scratch);
    stage->scratch = scratch_choose(paths_scratch_parent());
    int scratch = stage_write_record(stage, &stage->error) ? make_scratch(stage) : -1;
    if (scratch < 0)
        return;
    stage->is_prepared = fill_scratch(stage, scratch);
    close(scratch);
    if (!stage->is_prepared)
        stage_clear(stage);
}

void stage_clear(void *context)
{
    const struct stage *stage = context;
    if (stage->scratch)
        scratch_remove(stage->scratch, stage->user);
}
