#include "node/runner/request.h"

#include "gossip/base/map.h"
#include "node/runner/census.h"
#include "node/runner/protocol.h"

#include <inttypes.h>
#include <sys/resource.h>
#include <unistd.h>

#define USUAL_PATH "/usr/local/bin:/usr/bin:/bin"

enum {
    USUAL_UMASK = 0022,
    STATUS_FILE_BYTES = 1024,
};

/* `fallback` may be NULL, for no variable. */
static void inherit(string_vec *env, const char *name, const char *fallback)
{
    const char *value = getenv(name);
    if (!value && !fallback)
        return;
    struct buf variable = {0};
    buf_printf(&variable, "%s=%s", name, value ? value : fallback);
    vec_push(env, buf_take_text(&variable));
}

/* umask() tells only by changing it, under the agent's other threads too. */
static uint32_t read_umask(void)
{
    static const char label[] = "\nUmask:";
    char text[STATUS_FILE_BYTES];
    const char *line =
        census_read_file(getpid(), "status", text, sizeof(text)) ? strstr(text, label) : NULL;
    return line ? (uint32_t)strtoul(line + strlen(label), NULL, 8) : USUAL_UMASK;
}

void task_defaults_init(struct task_defaults *defaults, uint64_t open_files)
{
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    const char *temporary = getenv("TMPDIR");
    *defaults = (struct task_defaults){
        .scratch_parent = alloc_string(temporary && temporary[0] == '/' ? temporary : "/tmp"),
        .umask = read_umask(),
        .open_files = open_files ? open_files : files.rlim_cur,
    };
    inherit(&defaults->env, "PATH", USUAL_PATH);
    inherit(&defaults->env, "LANG", NULL);
    inherit(&defaults->env, "TZ", NULL);
}

void task_defaults_set_names(struct task_defaults *defaults, const char *node_name,
                             const char *run_as)
{
    free(defaults->node_name);
    free(defaults->run_as);
    defaults->node_name = alloc_string(node_name);
    defaults->run_as = run_as ? alloc_string(run_as) : NULL;
}

void task_defaults_free(struct task_defaults *defaults)
{
    free(defaults->node_name);
    free(defaults->run_as);
    string_vec_free(&defaults->env);
    free(defaults->scratch_parent);
}

static void add_number(string_vec *env, const char *name, uint32_t number)
{
    struct buf variable = {0};
    buf_printf(&variable, "%s=%" PRIu32, name, number);
    vec_push(env, buf_take_text(&variable));
}

static void add_text(string_vec *env, const char *name, const char *text)
{
    struct buf variable = {0};
    buf_printf(&variable, "%s=%s", name, text);
    vec_push(env, buf_take_text(&variable));
}

static string_vec own_variables(const struct assignment *assignment, const char *node_name)
{
    string_vec env = {0};
    add_text(&env, "SHOAL_JOB_ID", job_id_format(assignment->id.job).text);
    add_number(&env, "SHOAL_TASK_INDEX", assignment->id.task);
    add_number(&env, "SHOAL_ATTEMPT", assignment->number);
    add_text(&env, "SHOAL_NODE", node_name);
    add_number(&env, "SHOAL_CPUS", assignment->demand.cpus);
    return env;
}

/* Borrows the variables whose names are not taken yet; of two with one name, the later. */
static void merge(string_vec *env, struct map *taken, const string_vec *more)
{
    for (size_t i = more->count; i-- > 0;) {
        char *variable = more->items[i];
        struct key name =
            key_of_bytes((struct slice){(const uint8_t *)variable, strcspn(variable, "=")});
        if (map_get(taken, name))
            continue;
        map_put(taken, name, variable);
        vec_push(env, variable);
    }
}

void request_write(struct buf *out, const struct task_defaults *defaults,
                   const struct assignment *assignment, const struct job_spec *spec)
{
    struct task_request request = {
        .assignment = *assignment,
        .user = defaults->run_as ? defaults->run_as : spec->owner,
        .command = spec->command,
        .cwd = spec->cwd,
        .cwd_required = spec->cwd_required,
        .scratch_parent = defaults->scratch_parent,
        .umask = defaults->umask,
        .open_files = defaults->open_files,
        .timeout_ms = spec->timeout_ms,
        .grace_ms = spec->grace_ms,
        .lease_ms = spec->lease_ms ? spec->lease_ms : DEFAULT_LEASE_MS,
        .at_most_once = spec->at_most_once,
    };
    string_vec own = own_variables(assignment, defaults->node_name);
    struct map taken = {0};
    merge(&request.env, &taken, &own);
    merge(&request.env, &taken, &spec->env);
    merge(&request.env, &taken, &defaults->env);
    string_vec fallbacks = {0};
    add_text(&fallbacks, "CUDA_VISIBLE_DEVICES", "");
    merge(&request.env, &taken, &fallbacks);
    write_task_request(out, &request);
    map_free(&taken);
    vec_free(&request.env);
    string_vec_free(&fallbacks);
    string_vec_free(&own);
}
