/* What the core and the runner say about tasks. A task goes straight to the runner if its directory
 * is known and it has no files. Any other gets a stage, and so does one that ends with files left
 * in the scratch directory that the runner made for it. */
#include "node/core/delivery.h"
#include "node/files/stage.h"
#include "node/io/clock.h"
#include "node/io/paths.h"
#include "node/runner/launch.h"
#include "node/runner/scratch.h"

#include <inttypes.h>

enum {
    HUNG_MEMORY_MS = 5 * 60 * 1000,
    MAX_REMEMBERED_HANGS = 16,
};

/* A task in the runner that has no stage. */
struct direct_task {
    struct key workdir;
    char scratch[]; /* empty in the job's directory */
};

/* A job of revision 0 trusts the directory's name, as it was promised when it was submitted. */
static bool needs_scratch(const struct job_spec *spec)
{
    return spec->revision > 0 ? spec_needs_scratch(spec) : spec->inputs.count > 0;
}

static bool names_its_directory(const struct job_spec *spec)
{
    return spec->cwd_required && !spec->if_needed;
}

bool dispatch_needs_workdir(const struct job_spec *spec)
{
    return spec->cwd && !needs_scratch(spec) &&
           !(names_its_directory(spec) && spec->outputs.count == 0);
}

enum stage_place dispatch_place(const struct job_spec *spec, enum workdir_kind workdir)
{
    if (!dispatch_needs_workdir(spec))
        return spec->cwd && !needs_scratch(spec) ? PLACE_NAMED : PLACE_SCRATCH;
    if (workdir == WORKDIR_SHARED)
        return PLACE_SHARED;
    return workdir == WORKDIR_NAMESAKE && (names_its_directory(spec) || spec->revision == 0)
               ? PLACE_NAMED
               : PLACE_SCRATCH;
}

bool dispatch_moves_files(const struct job_spec *spec, enum stage_place place)
{
    if (place != PLACE_SCRATCH)
        return spec->outputs.count > 0 && !spec->if_needed;
    return spec->inputs.count > 0 || spec->outputs.count > 0 ||
           (spec->cwd && stage_has_streams(spec));
}

bool dispatch_is_congested(const struct files *files, const struct job *job)
{
    struct job_outputs owed = job_outputs(job);
    return owed.pending + owed.withheld > 0 &&
           shelf_is_over_share(&files->shelf, pack_owner(job->spec->owner));
}

struct boot_suffix {
    char text[10];
};

/* It ends the name of a scratch directory, since files from before a reboot were never synced. */
static struct boot_suffix boot_suffix(const struct files *files)
{
    struct boot_suffix suffix;
    snprintf(suffix.text, sizeof(suffix.text), "-%08" PRIx32, (uint32_t)files->boot);
    return suffix;
}

void dispatch_directly(struct files *files, const struct assignment *assignment,
                       const struct job_spec *spec, const struct workdir_view *workdir,
                       struct task_setting setting)
{
    enum stage_place place = dispatch_place(spec, workdir->kind);
    struct buf scratch = {0};
    if (place == PLACE_SCRATCH) {
        char *path = scratch_choose(paths_scratch_parent());
        buf_printf(&scratch, "%s%s", path, boot_suffix(files).text);
        free(path);
        setting.scratch = buf_text(&scratch);
        setting.keeps_leftovers = spec_returns_leftovers(spec);
    } else {
        setting.directory = spec->cwd;
        setting.device = workdir->id.device;
        setting.inode = workdir->id.inode;
    }
    runner_client_start(files->runner, assignment, spec, &setting);

    struct direct_task *task = alloc_zeroed(1, sizeof(*task) + scratch.size + 1);
    task->workdir = workdir->key;
    memcpy(task->scratch, buf_text(&scratch), scratch.size);
    map_put(&files->direct_tasks, attempt_id_key(&assignment->id), task);
    buf_free(&scratch);
}

void files_start_task(struct files *files, const struct assignment *assignment,
                      const struct job_spec *spec)
{
    const struct job *job = core_job(files->core, assignment->id.job);
    if (!job || stage_find(files, &assignment->id) ||
        map_get(&files->direct_tasks, attempt_id_key(&assignment->id)))
        return;
    files->now_ms = clock_now_ms();
    bool needs_workdir = dispatch_needs_workdir(spec);
    struct workdir_view workdir = needs_workdir
                                      ? workdir_of(files, spec, job->id, job->submit->author)
                                      : (struct workdir_view){0};
    if ((needs_workdir && workdir.kind == WORKDIR_UNKNOWN) || dispatch_is_congested(files, job) ||
        spec->script_digest || spec->environment_digest ||
        dispatch_moves_files(spec, dispatch_place(spec, workdir.kind)))
        stage_add(files, assignment, job);
    else
        dispatch_directly(files, assignment, spec, &workdir, (struct task_setting){0});
}

void files_stop_task(struct files *files, const struct attempt_id *id, enum ending ending)
{
    struct stage *stage = stage_find(files, id);
    if (!stage || stage->phase == PHASE_RUNNING) {
        runner_client_stop(files->runner, id, ending);
        return;
    }
    /* Work that is done is given up only if nobody wants it. What a cancelled task has left is
     * wanted, since it would have stayed in a shared directory. */
    bool has_leftovers = stage->place == PLACE_SCRATCH && spec_returns_leftovers(&stage->spec);
    bool is_unwanted =
        ending == ENDING_SUPERSEDED || (ending == ENDING_CANCELLED && !has_leftovers);
    stage->must_hurry = true;
    files_wake(files);
    if (stage->is_stopped || (stage->has_run && (!is_unwanted || stage->run_end.ending == ending)))
        return;
    stage->is_stopped = true;
    stage->stop_ending = ending;
    stage->chore.cancelled = true;
}

void files_forget_task(struct files *files, const struct attempt_id *id)
{
    runner_client_forget(files->runner, id);
    free(map_remove(&files->direct_tasks, attempt_id_key(id)));
    struct stage *stage = stage_find(files, id);
    if (!stage)
        return;
    stage->is_forgotten = stage->is_stopped = true;
    stage->stop_ending = ENDING_CANCELLED;
    files_wake(files);
}

static void remember_hang(struct files *files, const char *detail)
{
    for (size_t i = files->hangs.count; i-- > 0;) {
        if (strcmp(files->hangs.items[i].detail, detail) == 0 ||
            (i == 0 && files->hangs.count == MAX_REMEMBERED_HANGS))
            vec_remove(&files->hangs, i);
    }
    struct hang hang = {clock_now_ms() + HUNG_MEMORY_MS};
    snprintf(hang.detail, sizeof(hang.detail), "%s", detail);
    vec_push(&files->hangs, hang);
}

string_vec files_hung_paths(const struct files *files)
{
    string_vec texts = crew_silent_paths(files->packers, HUNG_MS);
    vec_each (text, &texts) {
        struct error error;
        files_describe_hang(files, *text, &error);
        free(*text);
        *text = alloc_string(error.text);
    }
    vec_each (hang, &files->hangs)
        if (hang->until_ms > clock_now_ms())
            vec_push(&texts, alloc_string(hang->detail));
    return texts;
}

static struct stage *adopt_leftovers(struct files *files, const struct attempt_id *id,
                                     const struct attempt_end *end)
{
    const struct job *job = core_job(files->core, id->job);
    if (!job)
        return NULL;
    struct stage *stage = stage_add(files, &(struct assignment){*id}, job);
    stage->phase = PHASE_RUNNING;
    stage->scratch = alloc_string(end->scratch);
    const char *suffix = strrchr(end->scratch, '-');
    if (!suffix || strcmp(suffix, boot_suffix(files).text) != 0)
        stage->boot = ~files->boot;
    return stage;
}

void files_task_ended(struct files *files, const struct attempt_id *id,
                      const struct attempt_end *end)
{
    struct direct_task *task = map_remove(&files->direct_tasks, attempt_id_key(id));
    if (task && end->ending == ENDING_UNSTARTED)
        workdir_doubt(files, task->workdir);
    free(task);
    if (end->hindrance == HINDRANCE_HUNG)
        remember_hang(files, end->detail);
    struct stage *stage = stage_find(files, id);
    if (!stage && end->has_leftovers)
        stage = adopt_leftovers(files, id, end);
    if (!stage)
        files->config.ended(files->config.context, id, end);
    else if (stage->phase == PHASE_RUNNING)
        stage_take_end(files, stage, end);
}

static void describe_fetch(const struct files *files, const struct stage *stage, struct buf *out)
{
    buf_append_string(out, stage->spec.inputs.count ? "fetching its inputs"
                                                    : "fetching its script or environment");
    if (!files_is_up(files, stage->author))
        buf_printf(out, "; they came from %s, which is not up",
                   files_name_of(files, stage->author));
}

static void describe_phase(const struct files *files, const struct stage *stage, struct buf *out)
{
    const char *home = files_name_of(files, stage->author);
    const char *away = files_is_up(files, stage->author) ? "" : ", which is not up";
    switch (stage->phase) {
    case PHASE_LOCATING:
        buf_printf(out, "looking for its directory %s", stage->spec.cwd);
        break;
    case PHASE_ASKING:
        buf_printf(out, "fetching its inputs from %s%s", home, away);
        break;
    case PHASE_FETCHING:
        describe_fetch(files, stage, out);
        break;
    case PHASE_PREPARING:
        buf_append_string(out, "preparing its directory");
        break;
    case PHASE_COLLECTING:
        buf_append_string(out, "collecting its outputs");
        break;
    case PHASE_AWAITING_ROOM:
        buf_printf(out, "waiting to collect its outputs: %s", stage->error.text);
        break;
    case PHASE_DELIVERING:
        buf_printf(out, "delivering its outputs to %s%s", home, away);
        break;
    case PHASE_KEEPING:
        buf_append_string(out, "copying its outputs to a second machine");
        break;
    case PHASE_CLEARING:
        buf_append_string(out, "removing its scratch directory");
        break;
    case PHASE_RUNNING:
    case PHASE_OVER:
    case PHASE_PASSED_ON:
        return;
    }
    if (stage_is_on_disk(stage) && crew_silence_ms(files->packers, stage_path(stage)) >= STALLED_MS)
        buf_printf(out, "; %s does not answer", stage_path(stage));
}

bool files_activity(const struct files *files, const struct attempt_id *id, struct buf *doing,
                    struct buf *directory)
{
    const struct stage *stage = stage_find(files, id);
    const struct direct_task *task = map_get(&files->direct_tasks, attempt_id_key(id));
    const struct job *job = core_job(files->core, id->job);
    if (stage)
        describe_phase(files, stage, doing);
    struct error trouble;
    bool is_owed = !stage && !task && debt_progress(files, id->job, &trouble) == PROGRESS_HINDERED;
    if (is_owed)
        buf_append_string(doing, trouble.text);
    const char *scratch = task ? task->scratch : NULL;
    if (stage && stage->phase >= PHASE_RUNNING)
        scratch = stage->scratch ? stage->scratch : "";
    if (scratch && job && (*scratch || job->spec->cwd))
        buf_append_string(directory, *scratch ? scratch : job->spec->cwd);
    return stage || task || is_owed;
}
