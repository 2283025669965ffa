#include "node/runner/request.h"

#include "gossip/base/map.h"
#include "node/io/paths.h"
#include "node/runner/census.h"
#include "node/runner/protocol.h"
#include "node/runner/variables.h"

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
    *defaults = (struct task_defaults){
        .scratch_parent = alloc_string(paths_scratch_parent()),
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

void task_defaults_set_gpus(struct task_defaults *defaults, const string_vec *names)
{
    string_vec_free(&defaults->gpu_names);
    vec_each (name, names)
        vec_push(&defaults->gpu_names, alloc_string(*name));
}

void task_defaults_free(struct task_defaults *defaults)
{
    free(defaults->node_name);
    free(defaults->run_as);
    string_vec_free(&defaults->env);
    string_vec_free(&defaults->gpu_names);
    free(defaults->scratch_parent);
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

/* The caller frees its path. */
static struct redirect redirect_of(const char *pattern, const struct job_spec *spec,
                                   const struct attempt_id *id)
{
    if (!pattern)
        return (struct redirect){0};
    return (struct redirect){redirect_expand(pattern, id),
                             ranges_size(&spec->tasks) > 1 && !redirect_has_index(pattern)};
}

void request_write(struct buf *out, const struct task_defaults *defaults,
                   const struct assignment *assignment, const struct job_spec *spec,
                   const struct task_setting *setting)
{
    struct task_request request = {
        .assignment = *assignment,
        .user = defaults->run_as ? defaults->run_as : spec->owner,
        .command = spec->command,
        .cwd = (char *)setting->directory,
        .cwd_required = spec->cwd_required,
        .scratch_parent = defaults->scratch_parent,
        .umask = defaults->umask,
        .open_files = defaults->open_files,
        .timeout_ms = spec->timeout_ms,
        .grace_ms = spec->grace_ms,
        .lease_ms = spec->lease_ms ? spec->lease_ms : DEFAULT_LEASE_MS,
        .at_most_once = spec->at_most_once,
        .cgroup_parent = defaults->cgroup_parent,
        .cwd_variable = spec->slurm_variables ? "SLURM_SUBMIT_DIR" : NULL,
        .redirects = {redirect_of(spec->stdin_path, spec, &assignment->id),
                      redirect_of(spec->stdout_path, spec, &assignment->id),
                      redirect_of(spec->stderr_path, spec, &assignment->id)},
    };
    string_vec own = variables_of_task(assignment, spec, defaults->node_name, &defaults->gpu_names);
    struct map taken = {0};
    merge(&request.env, &taken, &own);
    merge(&request.env, &taken, &spec->env);
    merge(&request.env, &taken, &defaults->env);
    write_task_request(out, &request);
    map_free(&taken);
    vec_free(&request.env);
    for (size_t i = 0; i < REDIRECT_COUNT; i++)
        free(request.redirects[i].path);
    string_vec_free(&own);
}
