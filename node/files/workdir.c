/* Mostly the directory's id settles it: one kernel has seen both, or they are on two local disks.
 * Otherwise the worker makes a marker file with a random name, and the submit machine looks for it,
 * which no clone can fake. Where that cannot be done, the same entry of the same export counts. */
#include "node/files/workdir.h"

#include "node/files/reach.h"
#include "node/files/unpack.h"
#include "node/io/clock.h"
#include "node/io/file.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum {
    LOOK_AGAIN_MS = 2000, /* at one that is not shared, since it may be mounted any moment */
    GUESS_MS = 60000,     /* then the submit machine is asked again */
    UNUSED_MS = 60000,
    MAX_HUNG_LOOKS = 128, /* of one user, since each keeps a thread */
};

enum workdir_phase {
    WORKDIR_IDLE,
    WORKDIR_LOOKING,
    WORKDIR_ASKING,
    WORKDIR_UNMARKING,
};

struct workdir {
    struct workdir_view view;
    enum workdir_phase phase;
    int64_t used_ms;
    int64_t until_ms;
    int64_t looked_ms; /* when the last look began */
    int64_t asked_ms;
    char *path;
    char *user;
    node_id author;
    job_id job; /* any that was submitted there */

    struct chore chore;
    bool is_home;
    bool has_submitters;
    struct directory_id submitters;
    bool may_ask;
    int64_t judged_until_ms;
    bool keeps_verdict; /* while the directory here is the same */
    enum workdir_kind verdict;
    struct directory_id found;
    bool is_marked;
    struct digest marker;
};

struct marker_name {
    char text[sizeof(UNPACK_DRAFT_PREFIX) + sizeof(struct digest_text)];
};

static struct marker_name name_of(const struct digest *marker)
{
    struct marker_name name;
    snprintf(name.text, sizeof(name.text), UNPACK_DRAFT_PREFIX "%s", digest_format(marker).text);
    return name;
}

/* Takes the user's rights, which leave() gives back. -1 if the user cannot enter it. */
static int enter(const char *path, const char *user)
{
    if (!reach_as_user(user, NULL))
        return -1;
    int outside = reach_open(AT_FDCWD, path, O_PATH | O_DIRECTORY, REACH_AS_GUEST);
    int inside = outside < 0 ? -1 : reach_open(outside, ".", O_PATH, REACH_ONLY_BELOW);
    file_close_keeping_errno(outside);
    return inside;
}

static void leave(int directory)
{
    file_close_keeping_errno(directory);
    reach_as_agent();
}

static void judge(struct workdir *workdir, int directory)
{
    const struct directory_id *theirs = workdir->has_submitters ? &workdir->submitters : NULL;
    if (workdir->is_home || (theirs && directory_id_is_same(theirs, &workdir->found))) {
        workdir->verdict = WORKDIR_SHARED;
        return;
    }
    workdir->verdict = theirs && directory_id_is_same_export(theirs, &workdir->found)
                           ? WORKDIR_SHARED
                           : WORKDIR_NAMESAKE;
    if (workdir->may_ask && (!theirs || directory_id_may_be_shared(theirs, &workdir->found))) {
        randombytes_buf(&workdir->marker, sizeof(workdir->marker));
        int fd = openat(directory, name_of(&workdir->marker).text,
                        O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        workdir->is_marked = fd >= 0;
        file_close_keeping_errno(fd);
    }
}

static void look(void *context)
{
    struct workdir *workdir = context;
    struct directory_id before = workdir->found;
    int directory = enter(workdir->path, workdir->user);
    if (directory < 0 || !directory_id_read(directory, &workdir->found)) {
        workdir->verdict = WORKDIR_ABSENT;
        workdir->found = (struct directory_id){0};
    } else if (!workdir->keeps_verdict || !directory_id_is_same(&before, &workdir->found)) {
        judge(workdir, directory);
    }
    leave(directory);
}

static void unmark(void *context)
{
    struct workdir *workdir = context;
    int directory = enter(workdir->path, workdir->user);
    unlinkat(directory, name_of(&workdir->marker).text, 0);
    leave(directory);
    workdir->is_marked = false;
}

static void give(struct files *files, struct workdir *workdir, enum workdir_phase phase,
                 void (*work)(void *))
{
    workdir->phase = phase;
    crew_give_at(files->packers, workdir->path, &workdir->chore, work, workdir);
}

static void ask(struct files *files, struct workdir *workdir)
{
    struct files_note request = {NOTE_LOOK, {.digest = workdir->marker}, {workdir->job}};
    enum progress answer = errand_ask(files, workdir->author, &request)->progress;
    if (answer == PROGRESS_WORKING && files->now_ms - workdir->asked_ms < SILENCE_MS)
        return;
    if (answer == PROGRESS_DONE || answer == PROGRESS_FAILED)
        workdir->verdict = answer == PROGRESS_DONE ? WORKDIR_SHARED : WORKDIR_NAMESAKE;
    workdir->judged_until_ms = files->now_ms + GUESS_MS;
    give(files, workdir, WORKDIR_UNMARKING, unmark);
}

static bool free_workdir(void *value, void *context)
{
    (void)context;
    struct workdir *workdir = value;
    free(workdir->path);
    free(workdir->user);
    free(workdir);
    return true;
}

/* Returns whether it is over, and freed. */
static bool step_workdir(void *value, void *context)
{
    struct workdir *workdir = value;
    struct files *files = context;
    if (workdir->chore.busy)
        return false;
    if (workdir->phase == WORKDIR_IDLE)
        return files->now_ms - workdir->used_ms > UNUSED_MS && free_workdir(workdir, NULL);
    if (workdir->phase == WORKDIR_LOOKING && workdir->is_marked) {
        workdir->phase = WORKDIR_ASKING;
        workdir->asked_ms = files->now_ms;
    }
    if (workdir->phase == WORKDIR_ASKING) {
        ask(files, workdir);
        return false;
    }
    if (files->now_ms - workdir->looked_ms >= HUNG_MS) { /* so its tasks were handed back */
        core_end_pauses(files->core, clock_now());
        files->config.step(files->config.context);
    }
    workdir->phase = WORKDIR_IDLE;
    workdir->view.kind = workdir->verdict;
    workdir->view.id = workdir->found;
    /* The runner checks a shared one at each start. */
    workdir->until_ms = workdir->verdict == WORKDIR_SHARED ? NEVER : files->now_ms + LOOK_AGAIN_MS;
    return false;
}

void workdirs_step(struct files *files)
{
    map_remove_if(&files->workdirs, step_workdir, files);
}

void workdirs_free(struct files *files)
{
    map_remove_if(&files->workdirs, free_workdir, NULL);
    map_free(&files->workdirs);
}

/* Without the submitter's id, the answer matters only to outputs. */
static bool is_worth_asking(const struct job_spec *spec)
{
    return spec->directory_id || spec->outputs.count > 0;
}

static struct workdir *find_workdir(struct files *files, const struct job_spec *spec,
                                    node_id author)
{
    struct key key = {
        hash_pair(hash_text(spec->cwd), hash_pair(author, is_worth_asking(spec))),
        hash_pair(hash_text(spec->directory_id ? spec->directory_id : ""), hash_text(spec->owner))};
    struct workdir *workdir = map_get(&files->workdirs, key);
    if (workdir)
        return workdir;
    workdir = alloc_one(struct workdir);
    workdir->view.key = key;
    workdir->path = alloc_string(spec->cwd);
    workdir->user = alloc_string(files_user_for(files, spec));
    workdir->author = author;
    workdir->is_home = author == files_self(files);
    workdir->has_submitters =
        spec->directory_id && directory_id_parse(spec->directory_id, &workdir->submitters);
    map_put(&files->workdirs, key, workdir);
    return workdir;
}

/* One of the user's directories that hang, if there are too many of those. */
static const char *find_blocker(const struct files *files, const char *user)
{
    size_t hung = 0;
    if (crew_load(files->packers) < MAX_HUNG_LOOKS)
        return NULL;
    map_each (entry, &files->workdirs) {
        const struct workdir *other = entry->value;
        if (other->chore.busy && files->now_ms - other->looked_ms >= STALLED_MS &&
            strcmp(other->user, user) == 0 && ++hung == MAX_HUNG_LOOKS)
            return other->path;
    }
    return NULL;
}

struct workdir_view workdir_of(struct files *files, const struct job_spec *spec, job_id job,
                               node_id author)
{
    struct workdir *workdir = find_workdir(files, spec, author);
    workdir->used_ms = files->now_ms;
    if (workdir->phase == WORKDIR_IDLE && files->now_ms >= workdir->until_ms) {
        workdir->view.kind = WORKDIR_UNKNOWN;
        const char *blocker = find_blocker(files, workdir->user);
        if (blocker)
            return (struct workdir_view){.blocker = blocker};
        workdir->job = job;
        workdir->looked_ms = files->now_ms;
        workdir->may_ask = is_worth_asking(spec) && files_is_up(files, author);
        workdir->keeps_verdict = files->now_ms < workdir->judged_until_ms;
        give(files, workdir, WORKDIR_LOOKING, look);
    }
    return workdir->view;
}

void workdir_doubt(struct files *files, struct key key)
{
    struct workdir *workdir = map_get(&files->workdirs, key);
    if (workdir)
        workdir->until_ms = 0;
}

/* On the submit machine. */

struct marker_search {
    job_id job;
    struct digest marker;
    struct chore chore;
    char *path; /* NULL until it begins */
    char *user;
    enum progress outcome;
};

struct marker_search *marker_search_create(const struct files_note *request)
{
    struct marker_search *search = alloc_one(struct marker_search);
    search->job = request->attempt.job;
    search->marker = request->pack.digest;
    return search;
}

static void search_for_marker(void *context)
{
    struct marker_search *search = context;
    int directory = enter(search->path, search->user);
    struct stat status;
    if (directory < 0)
        search->outcome = PROGRESS_HINDERED;
    else if (fstatat(directory, name_of(&search->marker).text, &status, 0) == 0)
        search->outcome = PROGRESS_DONE;
    else
        search->outcome = errno == ENOENT ? PROGRESS_FAILED : PROGRESS_HINDERED;
    leave(directory);
}

enum progress marker_search_step(struct files *files, struct marker_search *search)
{
    if (search->path)
        return search->chore.busy ? PROGRESS_WORKING : search->outcome;
    const struct job *job = core_job(files->core, search->job);
    if (!job || !job->spec->cwd || files_path_hangs(files, job->spec->cwd, NULL))
        return PROGRESS_HINDERED;
    search->path = alloc_string(job->spec->cwd);
    search->user = alloc_string(job->spec->owner);
    crew_give_at(files->packers, search->path, &search->chore, search_for_marker, search);
    return PROGRESS_WORKING;
}

bool marker_search_is_busy(const struct marker_search *search)
{
    return search && search->chore.busy;
}

void marker_search_destroy(struct marker_search *search)
{
    if (!search)
        return;
    free(search->path);
    free(search->user);
    free(search);
}
