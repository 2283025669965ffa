/* An input is late if it did not exist at the submit, or if a job that this one comes after, even
 * through others, may write it. The machine that the job was submitted on captures it when the
 * first task asks and all those outputs are home, and gives every later task the same. */
#include "node/files/gather.h"
#include "node/files/state.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum {
    MAX_ANCESTORS = 2 * MAX_JOB_DEPENDENCIES,
    MAX_COMPARISONS = 20000, /* past this, inputs count as late, which costs only a second look */
    LOOK_AGAIN_MS = 50,
};

typedef VEC(const struct job *) job_vec;

struct late_input {
    bool is_late;
    bool has_digest;
    struct digest digest;
    bool is_new; /* then `copy` is yet to be shelved */
    struct copy copy;
    struct pack *pack; /* pinned */
};

struct late_capture {
    job_id job;
    enum progress progress;
    uint64_t step; /* in which it was last asked for */
    int64_t look_at_ms;

    struct chore chore;
    const char *folder;
    struct job_spec spec;
    struct late_input *inputs; /* NULL until it begins */
    bool is_whole;
    bool lacks_room;
    struct error error;
};

/* Returns false if one of them has yet to be heard of. */
static bool add_parents(const struct core *core, const string_vec *ids, job_vec *jobs,
                        struct map *seen)
{
    bool knows_all = true;
    for (size_t i = 0; i < ids->count && jobs->count < MAX_ANCESTORS; i++) {
        job_id id;
        if (!job_id_parse(ids->items[i], &id) || map_get(seen, record_id_key(id)))
            continue;
        map_put(seen, record_id_key(id), seen);
        const struct job *parent = core_job(core, id);
        if (parent)
            vec_push(jobs, parent);
        else
            knows_all = knows_all && core_job_was_dropped(core, id);
    }
    return knows_all;
}

/* The first `*parents` are those that it names itself. Returns whether all of those are known. */
static bool find_ancestors(const struct core *core, const struct job *job, job_vec *ancestors,
                           size_t *parents)
{
    struct map seen = {0};
    bool knows_all = add_parents(core, &job->spec->after, ancestors, &seen);
    knows_all = add_parents(core, &job->spec->after_any, ancestors, &seen) && knows_all;
    *parents = ancestors->count;
    for (size_t i = 0; i < ancestors->count; i++) {
        const struct job_spec *spec = ancestors->items[i]->spec;
        add_parents(core, &spec->after, ancestors, &seen);
        add_parents(core, &spec->after_any, ancestors, &seen);
    }
    map_free(&seen);
    return knows_all;
}

static bool may_write(const struct job_spec *writer, const struct route *input,
                      const char *directory, size_t *comparisons)
{
    bool feeds = false;
    for (size_t i = 0; i < writer->outputs.count && !feeds; i++) {
        struct route output;
        if (!route_of_output(writer->outputs.items[i], writer->cwd, &output, NULL))
            continue;
        feeds =
            ++*comparisons > MAX_COMPARISONS || route_feeds(&output, writer->cwd, input, directory);
        route_free(&output);
    }
    const char *streams[] = {writer->stdout_path, writer->stderr_path};
    for (size_t i = 0; i < COUNT_OF(streams) && !feeds; i++) {
        struct route output = {.to = route_of_stream(streams[i], writer->cwd)};
        feeds = output.to && route_feeds(&output, writer->cwd, input, directory);
        route_free(&output);
    }
    return feeds || ++*comparisons > MAX_COMPARISONS;
}

/* A step that names no outputs may write anything below its directory. That counts only within one
 * submission, since people rewrite a file between two, and not for a command that is sent along. */
static bool may_leave(const struct job *writer, const struct job *reader, const struct route *input)
{
    struct range batch = entry_of(reader->submit)->submit.batch;
    if (!spec_returns_leftovers(writer->spec) || writer->id.stream != reader->id.stream ||
        writer->id.seq < batch.first || writer->id.seq > batch.last)
        return false;
    const struct job_spec *spec = reader->spec;
    char *command = path_below(spec->cwd, spec->command.items[0]);
    bool is_command = command && strcmp(command, input->from) == 0;
    free(command);
    return !is_command &&
           route_feeds(&(struct route){.to = (char[]){""}}, writer->spec->cwd, input, spec->cwd);
}

/* One for each input. The caller frees them. */
static struct late_input *judge_inputs(const struct job *job, const job_vec *ancestors)
{
    const struct job_spec *spec = job->spec;
    struct late_input *inputs = alloc_zeroed(spec->inputs.count + 1, sizeof(*inputs));
    const char *list = spec->input_digest;
    size_t comparisons = 0;
    for (size_t i = 0; i < spec->inputs.count; i++) {
        struct late_input *input = &inputs[i];
        input->has_digest = digest_list_take(&list, &input->digest);
        input->is_late = !input->has_digest;
        struct route route;
        if (input->is_late || ancestors->count == 0 || !spec->cwd ||
            !route_of_input(spec->inputs.items[i], spec->cwd, &route, NULL))
            continue;
        for (size_t j = 0; j < ancestors->count && !input->is_late; j++) {
            const struct job *writer = ancestors->items[j];
            input->is_late =
                writer->spec->cwd && (may_write(writer->spec, &route, spec->cwd, &comparisons) ||
                                      may_leave(writer, job, &route));
        }
        route_free(&route);
    }
    return inputs;
}

bool late_inputs_exist(const struct files *files, const struct job *job)
{
    job_vec ancestors = {0};
    size_t parents;
    bool exist = !find_ancestors(files->core, job, &ancestors, &parents);
    struct late_input *inputs = judge_inputs(job, &ancestors);
    for (size_t i = 0; i < job->spec->inputs.count; i++)
        exist = exist || inputs[i].is_late;
    free(inputs);
    vec_free(&ancestors);
    return exist;
}

static enum gathered gather_as_owner(const struct job_spec *spec, const struct route *route,
                                     struct pack_writer *writer, struct error *error)
{
    if (!reach_as_user(spec->owner, error))
        return GATHER_FAILED;
    struct gathering gathering = {
        reach_open(AT_FDCWD, spec->cwd, O_PATH | O_DIRECTORY, REACH_AS_GUEST), REACH_AS_GUEST,
        writer};
    enum gathered outcome = GATHERED_NOTHING;
    if (gathering.directory < 0) {
        error_failed(error, "cannot enter %.100s: %s", spec->cwd, reach_failure(errno));
    } else {
        outcome = gather(&gathering, route, error);
        close(gathering.directory);
    }
    reach_as_agent();
    return outcome;
}

/* One that has gone since the submit stays as it was captured then. */
static bool capture_input(struct late_capture *capture, const char *text, struct late_input *input)
{
    const struct job_spec *spec = &capture->spec;
    struct error *error = &capture->error;
    struct route route;
    if (!route_of_input(text, spec->cwd, &route, error))
        return false;
    struct draft *draft = draft_create(capture->folder, &capture->chore.cancelled, error);
    struct pack_writer writer = {draft_write, draft};
    enum gathered outcome = draft ? gather_as_owner(spec, &route, &writer, error) : GATHER_FAILED;
    input->is_new = outcome == GATHERED && pack_write_end(&writer, "", error) &&
                    draft_commit(draft, pack_owner(spec->owner), &input->copy, error);
    capture->lacks_room = !draft || draft_lacked_room(draft);
    pack_writer_free(&writer);
    draft_destroy(draft);
    route_free(&route);
    return input->is_new || (outcome == GATHERED_NOTHING && input->has_digest);
}

static void capture_inputs(void *context)
{
    struct late_capture *capture = context;
    capture->is_whole = true;
    for (size_t i = 0; i < capture->spec.inputs.count && capture->is_whole; i++)
        capture->is_whole =
            !capture->inputs[i].is_late ||
            capture_input(capture, capture->spec.inputs.items[i], &capture->inputs[i]);
}

/* Until the jobs before it are over in this node's eyes too, and their outputs are here. */
static enum progress await_ancestors(const struct files *files, const job_vec *ancestors,
                                     size_t parents, struct error *error)
{
    for (size_t i = 0; i < ancestors->count; i++) {
        const struct job *ancestor = ancestors->items[i];
        enum progress outputs = debt_progress(files, ancestor->id, error);
        if (outputs != PROGRESS_DONE)
            return outputs;
        if (i < parents && !job_is_finished(ancestor))
            return PROGRESS_WORKING;
    }
    return PROGRESS_DONE;
}

static void begin_if_ready(struct files *files, struct late_capture *capture, const struct job *job)
{
    capture->look_at_ms = files->now_ms + LOOK_AGAIN_MS;
    job_vec ancestors = {0};
    size_t parents;
    enum progress readiness = find_ancestors(files->core, job, &ancestors, &parents)
                                  ? await_ancestors(files, &ancestors, parents, &capture->error)
                                  : PROGRESS_WORKING;
    if (readiness == PROGRESS_HINDERED) {
        capture->progress = PROGRESS_HINDERED;
    } else if (readiness == PROGRESS_DONE) {
        spec_copy(&capture->spec, job->spec);
        capture->inputs = judge_inputs(job, &ancestors);
        capture->folder = files->shelf.folder;
        crew_give_at(files->packers, job->spec->cwd, &capture->chore, capture_inputs, capture);
    }
    vec_free(&ancestors);
}

static void shelve_if_captured(struct files *files, struct late_capture *capture)
{
    if (capture->progress != PROGRESS_WORKING || !capture->inputs || capture->chore.busy)
        return;
    for (size_t i = 0; i < capture->spec.inputs.count; i++) {
        struct late_input *input = &capture->inputs[i];
        if (input->is_new) {
            input->pack = shelf_pin(shelf_adopt(&files->shelf, &input->copy, files->now_ms));
            input->digest = input->copy.id.digest;
        }
    }
    capture->progress = capture->is_whole     ? PROGRESS_DONE
                        : capture->lacks_room ? PROGRESS_HINDERED
                                              : PROGRESS_FAILED;
}

enum progress late_capture(struct files *files, job_id id, struct buf *text)
{
    const struct job *job = core_job(files->core, id);
    if (!job || job->submit->author != files_self(files) || !job->spec->cwd || !job->spec->owner) {
        buf_append_string(text, "the job has no submit directory there");
        return PROGRESS_FAILED;
    }
    struct late_capture *capture = map_get(&files->captures, record_id_key(id));
    if (!capture) {
        capture = alloc_one(struct late_capture);
        capture->job = id;
        map_put(&files->captures, record_id_key(id), capture);
    }
    capture->step = files->step;
    if (capture->progress == PROGRESS_WORKING && !capture->inputs &&
        files->now_ms >= capture->look_at_ms && core_is_synced(files->core))
        begin_if_ready(files, capture, job);
    shelve_if_captured(files, capture);
    struct error hang;
    if (capture->progress == PROGRESS_WORKING && files_path_hangs(files, job->spec->cwd, &hang)) {
        buf_append_string(text, hang.text);
        return PROGRESS_HINDERED;
    }
    if (capture->progress == PROGRESS_FAILED || capture->progress == PROGRESS_HINDERED)
        buf_append_string(text, capture->error.text);
    for (size_t i = 0; capture->progress == PROGRESS_DONE && i < capture->spec.inputs.count; i++)
        digest_list_add(text, &capture->inputs[i].digest);
    return capture->progress;
}

static bool free_capture(void *value, void *context)
{
    struct late_capture *capture = value;
    struct files *files = context;
    for (size_t i = 0; i < capture->spec.inputs.count; i++)
        shelf_unpin(&files->shelf, capture->inputs[i].pack, files->now_ms);
    spec_free(&capture->spec);
    free(capture->inputs);
    free(capture);
    return true;
}

static bool free_if_over(void *value, void *context)
{
    struct late_capture *capture = value;
    struct files *files = context;
    shelve_if_captured(files, capture);
    if (capture->progress == PROGRESS_WORKING && (capture->inputs || capture->step == files->step))
        return false;
    const struct job *job = core_job(files->core, capture->job);
    if (capture->progress == PROGRESS_DONE && job && !job_is_finished(job))
        return false;
    return free_capture(capture, files);
}

void captures_sweep(struct files *files, bool all)
{
    map_remove_if(&files->captures, all ? free_capture : free_if_over, files);
    if (files->captures.count == 0)
        map_free(&files->captures);
}
