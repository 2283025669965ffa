/* A task with files holds its room from its first fetch until its outputs are safe, but the runner
 * sees it only while it runs. So an agent that restarts before that finds nothing in the journal,
 * and the core hands the task back as it would any grant that it has not acted on. One that
 * restarts later hears the end again from the runner, and goes on from the stage's record. */
#include "node/files/stage.h"

#include "node/files/route.h"
#include "node/io/file.h"
#include "node/io/paths.h"
#include "node/runner/launch.h"

#include <unistd.h>

enum {
    FETCHES_AT_ONCE = 8,
    MAX_RECORD_FILE_BYTES = 2 * MAX_SPEC_BYTES,
};

static struct stage *find_stage(const struct files *files, const struct attempt_id *id)
{
    return files->stages.count ? map_get(&files->stages, attempt_id_key(id)) : NULL;
}

static void release_inputs(struct files *files, struct stage *stage)
{
    vec_each (pack, &stage->inputs)
        shelf_unpin(&files->shelf, *pack, files->now_ms);
    vec_free(&stage->inputs);
}

static void stage_destroy(struct files *files, struct stage *stage)
{
    release_inputs(files, stage);
    shelf_unpin(&files->shelf, stage->outputs, files->now_ms);
    spec_free(&stage->spec);
    free(stage->user);
    free(stage->scratch);
    free(stage);
}

static void give_chore(struct files *files, struct stage *stage, enum stage_phase phase,
                       void (*work)(void *))
{
    stage->phase = phase;
    crew_give(files->packers, &stage->chore, work, stage);
}

static void report(struct files *files, struct stage *stage)
{
    stage->phase = PHASE_REPORTED;
    if (!stage->is_forgotten)
        vec_push(&files->reports, (struct stage_report){stage->assignment.id, stage->end});
}

static void end_unstarted(struct files *files, struct stage *stage, enum ending ending,
                          const char *detail)
{
    launch_describe_failure(&stage->end, ending, -1, detail);
    release_inputs(files, stage);
    report(files, stage);
}

/* Before the run. */

static void ask_for_late_inputs(struct files *files, struct stage *stage)
{
    struct files_note request = {NOTE_CAPTURE, .attempt.job = stage->assignment.id.job};
    const struct errand *errand = errand_ask(files, stage->author, &request);
    const char *name = files_name_of(files, stage->author);
    struct error why;
    if (errand->progress == PROGRESS_DONE) {
        free(stage->spec.input_digest);
        stage->spec.input_digest = alloc_string(errand->text);
        stage->phase = PHASE_FETCHING;
    } else if (errand->progress != PROGRESS_WORKING) {
        error_failed(&why, "cannot take its inputs from %s: %s", name, errand->text);
        end_unstarted(files, stage, ENDING_FILES, why.text);
    } else if (files->now_ms - errand->heard_ms > MAX(stage->spec.lease_ms, MIN_PATIENCE_MS)) {
        /* Other work gets a turn while that machine is away. */
        bool may_return = swim_find(core_members(files->core), stage->author);
        error_failed(&why, "its inputs are on %s, which does not answer", name);
        end_unstarted(files, stage, may_return ? ENDING_UNSTARTED : ENDING_FILES, why.text);
    }
}

static void fetch_inputs(struct files *files, struct stage *stage)
{
    const struct job_spec *spec = &stage->spec;
    struct want want = {
        {pack_owner(spec->owner)}, stage->author, stage->assignment.id.job, spec->lease_ms};
    const char *list = spec->input_digest;
    size_t missing = 0;
    vec_cover(&stage->inputs, spec->inputs.count);
    for (size_t i = 0; i < spec->inputs.count && missing < FETCHES_AT_ONCE; i++) {
        bool is_named = digest_list_take(&list, &want.id.digest);
        if (stage->inputs.items[i])
            continue;
        struct error error = {.text = "it was never captured"};
        enum progress progress = is_named ? fetch_pack(files, &want, &error) : PROGRESS_FAILED;
        if (progress == PROGRESS_FAILED) {
            error_prefix(&error, "cannot fetch the input %.60s", spec->inputs.items[i]);
            end_unstarted(files, stage, ENDING_FILES, error.text);
            return;
        }
        if (progress == PROGRESS_DONE)
            stage->inputs.items[i] = shelf_pin(shelf_find(&files->shelf, &want.id));
        else
            missing++;
    }
    if (missing == 0)
        give_chore(files, stage, PHASE_PREPARING, stage_prepare);
}

static void start_in_runner(struct files *files, struct stage *stage)
{
    struct job_spec spec = stage->spec;
    char *stdout_path = route_of_stream(spec.stdout_path, spec.cwd);
    char *stderr_path = route_of_stream(spec.stderr_path, spec.cwd);
    spec.cwd_required = true;
    if (stage->scratch) {
        spec.cwd = stage->scratch;
        spec.stdout_path = stdout_path ? stdout_path : spec.stdout_path;
        spec.stderr_path = stderr_path ? stderr_path : spec.stderr_path;
    }
    runner_client_start(files->runner, &stage->assignment, &spec, &(struct task_setting){spec.cwd});
    free(stdout_path);
    free(stderr_path);
    stage->phase = PHASE_RUNNING;
}

static void after_preparing(struct files *files, struct stage *stage)
{
    bool refetches = stage->damaged && !stage->has_refetched;
    shelf_discard(&files->shelf, stage->damaged);
    stage->damaged = NULL;
    release_inputs(files, stage);
    if (stage->is_prepared) {
        start_in_runner(files, stage);
    } else if (refetches) {
        stage->has_refetched = true;
        stage->phase = PHASE_FETCHING;
    } else {
        end_unstarted(files, stage, ENDING_FILES, stage->error.text);
    }
}

/* After the run. */

static void after_collecting(struct files *files, struct stage *stage)
{
    struct pack_id id = {pack_owner(stage->spec.owner), stage->end.parcel};
    struct pack *pack = attempt_has_parcel(&stage->end) ? shelf_find(&files->shelf, &id) : NULL;
    if (pack) {
        stage->outputs = shelf_pin(pack);
        stage->phase = PHASE_DELIVERING;
        return;
    }
    if (attempt_has_parcel(&stage->end))
        launch_describe_failure(&stage->end, ENDING_VANISHED, -1, "its outputs were lost");
    report(files, stage);
}

static void deliver(struct files *files, struct stage *stage)
{
    struct attempt_end *end = &stage->end;
    struct files_note request = {NOTE_DELIVER, stage->outputs->copy.id, stage->assignment.id};
    const struct errand *errand =
        files_is_up(files, stage->author) ? errand_ask(files, stage->author, &request) : NULL;
    if (!errand || errand->progress == PROGRESS_WORKING) {
        if (!errand || files->now_ms - errand->heard_ms > MIN_PATIENCE_MS)
            stage->phase = PHASE_KEEPING;
    } else if (errand->progress == PROGRESS_FAILED) {
        struct error why;
        error_failed(&why, "cannot bring its outputs back to %s: %s",
                     files_name_of(files, stage->author), errand->text);
        if (attempt_succeeded(end) || !end->detail[0])
            stage_set_detail(end, why.text);
        if (attempt_succeeded(end))
            end->ending = ENDING_FILES;
        stage->phase = PHASE_KEEPING;
    } else {
        if (errand->progress == PROGRESS_OUTDONE)
            end->ending = ENDING_SUPERSEDED;
        end->delivery = DELIVERY_DONE;
        report(files, stage);
    }
}

static void give_up(struct files *files, struct stage *stage)
{
    bool has_run = stage->phase > PHASE_RUNNING;
    bool is_hand_back =
        stage->stop_ending == ENDING_AGENT_LEFT || stage->stop_ending == ENDING_VANISHED;
    if (!has_run)
        stage->end = (struct attempt_end){.exit_code = -1};
    stage->end.ending = is_hand_back ? ENDING_UNSTARTED : stage->stop_ending;
    stage->end.delivery = DELIVERY_NONE;
    stage_set_detail(&stage->end, "");
    release_inputs(files, stage);
    give_chore(files, stage, PHASE_CLEARING, stage_clear);
}

static void advance(struct files *files, struct stage *stage)
{
    if (stage->has_copy)
        shelf_adopt(&files->shelf, &stage->copy, files->now_ms);
    stage->has_copy = false;
    if (stage->is_stopped && stage->phase < PHASE_CLEARING)
        give_up(files, stage);
    else if (stage->phase == PHASE_ASKING)
        ask_for_late_inputs(files, stage);
    else if (stage->phase == PHASE_FETCHING)
        fetch_inputs(files, stage);
    else if (stage->phase == PHASE_PREPARING)
        after_preparing(files, stage);
    else if (stage->phase == PHASE_COLLECTING)
        after_collecting(files, stage);
    else if (stage->phase == PHASE_DELIVERING)
        deliver(files, stage);
    else if (stage->phase == PHASE_CLEARING ||
             (stage->phase == PHASE_KEEPING &&
              keep_pack(files, stage->outputs, files_self(files), NULL) != PROGRESS_WORKING))
        report(files, stage);
}

/* Returns whether it is over, and freed. */
static bool step_stage(void *value, void *context)
{
    struct stage *stage = value;
    struct files *files = context;
    while (!stage->chore.busy) {
        enum stage_phase before = stage->phase;
        advance(files, stage);
        if (stage->phase == before)
            break;
    }
    if (stage->phase != PHASE_REPORTED || !stage->is_forgotten) {
        files->is_staging |= stage->phase != PHASE_RUNNING && stage->phase != PHASE_REPORTED;
        return false;
    }
    if (!attempt_has_parcel(&stage->end))
        shelf_discard(&files->shelf, stage->outputs);
    vec_push(&files->shelf.trash, stage_record_path(stage));
    stage_destroy(files, stage);
    return true;
}

void stages_step(struct files *files)
{
    files->is_staging = false;
    map_remove_if(&files->stages, step_stage, files);
    vec_each (report, &files->reports)
        files->config.ended(files->config.context, &report->id, &report->end);
    vec_free(&files->reports);
}

/* Events. */

static bool has_files(const struct job_spec *spec)
{
    if (spec->inputs.count > 0 || spec->outputs.count > 0)
        return true;
    /* Its --stdout or --stderr may have to come back from a scratch directory. */
    return stage_has_streams(spec) && spec->cwd && !spec->cwd_required;
}

void files_start_task(struct files *files, const struct assignment *assignment,
                      const struct job_spec *spec)
{
    const struct job *job = has_files(spec) ? core_job(files->core, assignment->id.job) : NULL;
    if (!job) {
        runner_client_start(files->runner, assignment, spec, &(struct task_setting){spec->cwd});
        return;
    }
    if (find_stage(files, &assignment->id))
        return;
    struct stage *stage = alloc_one(struct stage);
    stage->files = files;
    stage->assignment = *assignment;
    spec_copy(&stage->spec, spec);
    /* Of a job from a directory that had been removed. Nothing can be made there. */
    if (!spec->cwd)
        stage->spec.cwd = alloc_string("/proc/none");
    stage->author = job->submit->author;
    stage->is_author = stage->author == files_self(files);
    stage->user = alloc_string(files->run_as ? files->run_as : spec->owner ? spec->owner : "");
    stage->boot = files->boot;
    stage->phase =
        spec->inputs.count > 0 && late_inputs_exist(files, job) ? PHASE_ASKING : PHASE_FETCHING;
    map_put(&files->stages, attempt_id_key(&assignment->id), stage);
    files_wake(files);
}

void files_stop_task(struct files *files, const struct attempt_id *id, enum ending ending)
{
    struct stage *stage = find_stage(files, id);
    if (!stage || stage->phase == PHASE_RUNNING) {
        runner_client_stop(files->runner, id, ending);
        return;
    }
    /* Work that is done is given up only if nobody wants it. */
    bool is_unwanted = ending == ENDING_CANCELLED || ending == ENDING_SUPERSEDED;
    if (stage->is_stopped || (stage->phase > PHASE_RUNNING && !is_unwanted))
        return;
    stage->is_stopped = true;
    stage->stop_ending = ending;
    stage->chore.cancelled = true;
    files_wake(files);
}

void files_forget_task(struct files *files, const struct attempt_id *id)
{
    runner_client_forget(files->runner, id);
    struct stage *stage = find_stage(files, id);
    if (!stage)
        return;
    stage->is_forgotten = stage->is_stopped = true;
    stage->stop_ending = ENDING_CANCELLED;
    files_wake(files);
}

void files_task_ended(struct files *files, const struct attempt_id *id,
                      const struct attempt_end *end)
{
    struct stage *stage = find_stage(files, id);
    if (!stage) {
        files->config.ended(files->config.context, id, end);
    } else if (stage->phase == PHASE_RUNNING) {
        if (!stage->is_collected)
            stage->end = *end;
        bool is_done = stage->is_collected || (!stage->scratch && stage->spec.outputs.count == 0);
        give_chore(files, stage, PHASE_COLLECTING, is_done ? stage_clear : stage_collect);
    }
}

static void load_stage(struct files *files, const char *path)
{
    struct stage *stage = alloc_one(struct stage);
    stage->files = files;
    struct buf bytes = {0};
    bool ok = file_read(path, MAX_RECORD_FILE_BYTES, &bytes) &&
              stage_parse_record(buf_slice(&bytes), stage);
    buf_free(&bytes);
    char *own_path = stage_record_path(stage);
    if (ok && strcmp(path, own_path) == 0) {
        stage->is_author = stage->author == files_self(files);
        stage->phase = PHASE_RUNNING;
        stage->is_forgotten = stage->is_stopped = true; /* unless the journal has it */
        map_put(&files->stages, attempt_id_key(&stage->assignment.id), stage);
    } else {
        unlink(path);
        stage_destroy(files, stage);
    }
    free(own_path);
}

void stages_load(struct files *files)
{
    string_vec names = shelf_list_folder(files->stages_folder);
    vec_each (name, &names) {
        char *path = paths_join(files->stages_folder, *name);
        load_stage(files, path);
        free(path);
    }
    string_vec_free(&names);
    size_t cursor = 0;
    for (const struct assignment *task; (task = runner_client_next(files->runner, &cursor));) {
        struct stage *stage = find_stage(files, &task->id);
        if (stage)
            stage->is_forgotten = stage->is_stopped = false;
    }
}

void stages_free(struct files *files)
{
    map_each (entry, &files->stages)
        stage_destroy(files, entry->value);
    map_free(&files->stages);
}
