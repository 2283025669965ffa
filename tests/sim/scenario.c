#include "tests/sim/scenario.h"

#include <errno.h>
#include <inttypes.h>

enum {
    MOMENT_MS = 5,
    MAX_STEWARD_DRAWS = 200,
};

static struct {
    const char *name;
    struct sim_config config;
    struct sim *sim;
} scene;

static void end_scene(void)
{
    sim_destroy(scene.sim);
    scene.sim = NULL;
}

static _Noreturn void give_up(const char *what, const char *file, int line)
{
    print_error("%s, at %" PRId64 " ms\n", what, now());
    _fail(file, line);
    abort();
}

static void check_promises(void)
{
    if (sim_failure(world()))
        give_up(sim_failure(world()), __FILE__, __LINE__);
}

void scenario_play(const char *name, void (*once)(void), uint64_t seeds)
{
    const char *only = getenv("SIM_ONLY");
    const char *chosen = getenv("SIM_SEED");
    if (only && strcmp(only, name) != 0)
        skip();
    uint64_t first = chosen ? strtoull(chosen, NULL, 10) : 1;
    const char *wanted = getenv("SIM_SEEDS");
    if (wanted || chosen)
        seeds = wanted ? strtoull(wanted, NULL, 10) : 1;
    scene.name = name;
    for (uint64_t i = 0; i < seeds; i++) {
        scene.config = sim_default_config(first + i);
        scene.config.lease_ms = LEASE;
        scene.config.trace = getenv("SIM_TRACE") ? stderr : NULL;
        once();
        check_promises();
        end_scene();
    }
}

int scenario_clean_up(void **state)
{
    (void)state;
    if (scene.sim)
        print_error("replay: SIM_ONLY=%s SIM_SEED=%" PRIu64 " SIM_TRACE=1 %s\n", scene.name,
                    scene.config.seed, program_invocation_name);
    end_scene();
    return 0;
}

void scenario_expect(bool holds, const char *what, const char *file, int line)
{
    check_promises();
    if (!holds) {
        print_error("expected: ");
        give_up(what, file, line);
    }
}

void scenario_wait(int64_t deadline, const char *what, const char *file, int line)
{
    scenario_expect(now() < deadline, what, file, line);
    pass(MOMENT_MS);
}

struct sim_config *settings(void)
{
    return &scene.config;
}

struct sim *world(void)
{
    if (!scene.sim)
        scene.sim = sim_create(&scene.config);
    return scene.sim;
}

int add_machine(struct sim_machine machine)
{
    sim_add_node(world(), &machine);
    return (int)sim_node_count(world()) - 1;
}

void cluster(int count, uint32_t cpus)
{
    for (int i = 0; i < count; i++)
        add_machine((struct sim_machine){.cpus = cpus, .zone = (uint32_t)i % SIM_ZONES});
    sim_start_converged(world());
    pass(SOON); /* so that they have remembered each other */
}

struct sim_node *node(int index)
{
    return sim_node_at(world(), (size_t)index);
}

int64_t now(void)
{
    return sim_now_us(world()) / 1000;
}

void pass(int64_t duration)
{
    sim_run_for(world(), duration);
    check_promises();
}

void settle(void)
{
    sim_converge(world(), false);
    check_promises();
}

void cut_off(uint32_t machines)
{
    struct sim_node *side[32];
    size_t count = 0;
    for (int i = 0; i < 32; i++)
        if (machines & M(i))
            side[count++] = node(i);
    sim_cut(world(), side, count, CUT_BOTH);
}

void heal(void)
{
    sim_mend(world(), UINT32_MAX);
}

void crash_alone(int machine)
{
    cut_off(M(machine));
    within(EVENTUALLY, sees(machine, 1 - machine, MEMBER_DEAD));
    pass(SECOND);
    sim_crash(node(machine));
    heal();
}

void restart(int index)
{
    sim_crash(node(index));
    pass(200);
    sim_start(node(index));
}

enum request_outcome outcome_of(const struct sim_request *request)
{
    if (!request)
        give_up("the request was refused", __FILE__, __LINE__);
    within(EVENTUALLY, request->done);
    return request->outcome;
}

struct sim_job *submit_plan(int at, struct sim_plan plan)
{
    const struct sim_request *request = sim_submit(node(at), &plan, 1);
    expect(outcome_of(request) != REQUEST_DISK_FAILED);
    return request->jobs.items[0];
}

struct sim_job *submit_plan_under(int steward, struct sim_plan plan)
{
    bool stays_held = plan.held;
    plan.held = true;
    for (int draws = 0; draws < MAX_STEWARD_DRAWS; draws++) {
        struct sim_job *job = submit_plan(steward, plan);
        if (steward_is(steward, job, steward)) {
            if (!stays_held)
                change(steward, job, CONTROL_HELD, 0);
            return job;
        }
        cancel(steward, job);
    }
    give_up("rendezvous never picked that steward", __FILE__, __LINE__);
}

void change(int at, struct sim_job *job, enum control_field field, int32_t value)
{
    within(SOON, knows(at, job));
    expect(outcome_of(sim_control(node(at), job, field, value)) == REQUEST_DONE);
}

void cancel(int at, struct sim_job *job)
{
    within(SOON, knows(at, job));
    expect(outcome_of(sim_cancel(node(at), job, NULL)) == REQUEST_DONE);
}

void retry(int at, struct sim_job *job)
{
    expect(outcome_of(sim_retry(node(at), job)) == REQUEST_DONE);
}

void fill_disk(int index)
{
    sim_set_disk_full(node(index), true);
    expect(outcome_of(sim_submit(node(index), &(struct sim_plan){0}, 1)) == REQUEST_DISK_FAILED);
}

void leave(int index)
{
    outcome_of(sim_leave(node(index)));
    within(SOON, sim_node_state(node(index)) == NODE_STOPPED);
}

size_t starts(const struct sim_job *job)
{
    size_t count = 0;
    for (uint32_t task = 0; task < sim_plan_task_count(&job->plan); task++)
        count += job->tasks[task].runs.count;
    return count;
}

size_t live_runs(const struct sim_job *job)
{
    size_t count = 0;
    for (uint32_t task = 0; task < sim_plan_task_count(&job->plan); task++) {
        vec_each (item, &job->tasks[task].runs)
            count += (*item)->running;
    }
    return count;
}

const struct sim_run *run(const struct sim_job *job, size_t index)
{
    if (index >= job->tasks[0].runs.count)
        give_up("the task has not run that often", __FILE__, __LINE__);
    return job->tasks[0].runs.items[index];
}

bool ran_on(const struct sim_job *job, size_t index, int machine)
{
    return index < job->tasks[0].runs.count && run(job, index)->node == node(machine);
}

bool ended_as(const struct sim_job *job, size_t index, enum ending ending)
{
    return !run(job, index)->running && run(job, index)->end.ending == ending;
}

static void cross_off(void *context, const char *branch, uint64_t count)
{
    const char **sought = context;
    if (*sought && count > 0 && strcmp(*sought, branch) == 0)
        *sought = NULL;
}

bool reached(const char *branch)
{
    sim_each_reach(world(), cross_off, &branch);
    return !branch;
}

static const struct core *agent(int index)
{
    const struct core *core = sim_core(node(index));
    if (!core)
        give_up("that machine has no agent", __FILE__, __LINE__);
    return core;
}

bool knows(int at, const struct sim_job *job)
{
    return listed_exists(ledger_listed(core_ledger(agent(at)), job->id));
}

const struct job *view(int at, const struct sim_job *job)
{
    const struct job *state = core_job(agent(at), job->id);
    if (!state)
        give_up("that agent does not know the job", __FILE__, __LINE__);
    return state;
}

bool shows(int at, const struct sim_job *job, enum job_state state)
{
    return knows(at, job) && listed_state(ledger_listed(core_ledger(agent(at)), job->id)) == state;
}

bool all_show(const struct sim_job *job, enum job_state state)
{
    for (int i = 0; i < (int)sim_node_count(world()); i++)
        if (sim_core(node(i)) && !shows(i, job, state))
            return false;
    return true;
}

bool steward_is(int at, const struct sim_job *job, int steward)
{
    return view(at, job)->term.steward == sim_node_id(node(steward));
}

bool sees(int at, int other, enum member_state state)
{
    const struct member *member = swim_find(core_members(agent(at)), sim_node_id(node(other)));
    return member && member->state == state;
}

bool reason_is(int at, const struct sim_job *job, const char *reason)
{
    return says(at, job, reason, "");
}

bool says(int at, const struct sim_job *job, const char *reason, const char *words)
{
    if (!knows(at, job))
        return false;
    struct why why = query_why(core_query(agent(at)), view(at, job));
    bool holds = strcmp(why.reason, reason) == 0 && strstr(buf_text(&why.detail), words);
    why_free(&why);
    return holds;
}

bool all_say(const struct sim_job *job, const char *reason, const char *words)
{
    for (int i = 0; i < (int)sim_node_count(world()); i++)
        if (sim_core(node(i)) && !says(i, job, reason, words))
            return false;
    return true;
}
