/* The child shares our memory and suspends its worker until it executes the command, as with
 * vfork(), so nothing is copied. It must not allocate or lock, and it changes its ids by raw system
 * calls, since the C library's would change those of all our threads. It reports a failure by
 * writing to the plan. */
#include "node/runner/launch.h"

#include "gossip/base/text.h"
#include "node/runner/account.h"
#include "node/runner/mark.h"
#include "node/runner/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* These frames never return, so the sanitizer's marks would stay on the stack. */
#define IN_CHILD __attribute__((no_sanitize_address))

enum {
    CHILD_STACK_BYTES = 64 << 10,
    EXIT_CANNOT_EXECUTE = 126,
    EXIT_NOT_FOUND = 127,
    MAX_QUOTED_BYTES = 120, /* of a name in a detail, so that the cause still fits */
};

enum step {
    STEP_NONE,
    STEP_SET_UP,
    STEP_USER,
    STEP_CWD,
    STEP_SCRATCH,
    STEP_REDIRECT,
    STEP_FIND,
    STEP_EXECUTE,
};

typedef VEC(char *) pointer_vec; /* borrows its strings */

struct plan {
    struct launch *launch;
    struct account account;
    pointer_vec argv;
    pointer_vec envp;
    string_vec defaults; /* the variables that come from the account */
    string_vec programs; /* where the command may be, in order */
    char *scratch_fallback;
    struct rlimit open_files;
    int cgroup_entrance; /* -1 for none */
    /* NAME= of the request's cwd_variable, and room for the child to add its directory. */
    struct buf cwd_variable;
    char *cwd; /* that room; NULL if nothing needs it */

    struct stat opened[REDIRECT_COUNT];
    int last_redirect;
    enum step failed_step;
    int cause;
};

IN_CHILD static bool fail(struct plan *plan, enum step step)
{
    plan->failed_step = step;
    plan->cause = errno;
    return false;
}

/* As a subreaper, the main process keeps its orphans in its own tree for as long as it lives. */
IN_CHILD static bool set_up(struct plan *plan)
{
    struct launch *launch = plan->launch;
    if (setsid() < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ||
        dup2(launch->outputs[OUTPUT_STDOUT], STDOUT_FILENO) < 0 ||
        dup2(launch->outputs[OUTPUT_STDERR], STDERR_FILENO) < 0)
        return fail(plan, STEP_SET_UP);
    /* In this order: while we hold the runner's sockets, nobody sees it die and sweeps. */
    mark_self(launch->mark);
    launch->in_cgroup = plan->cgroup_entrance >= 0 && cgroup_enter(plan->cgroup_entrance);
    /* They would all close on exec, but the steps until then may hang. */
    close_range(STDERR_FILENO + 1, ~0U, 0);
    setrlimit(RLIMIT_NOFILE, &plan->open_files);
    umask(launch->request->umask);
    return true;
}

IN_CHILD static bool become_user(struct plan *plan)
{
    const struct account *account = &plan->account;
    if (!account->adopt)
        return true;
    bool is_root = account->uid == 0;
    /* Or the task could not open /dev/stdout. */
    if (!is_root && (fchown(STDOUT_FILENO, account->uid, account->gid) < 0 ||
                     fchown(STDERR_FILENO, account->uid, account->gid) < 0))
        return fail(plan, STEP_USER);
    /* The root of a user namespace may be forbidden to set groups. */
    if ((syscall(ID_CALL(setgroups), account->group_count, account->groups) < 0 && !is_root) ||
        syscall(ID_CALL(setresgid), account->gid, account->gid, account->gid) < 0 ||
        syscall(ID_CALL(setresuid), account->uid, account->uid, account->uid) < 0)
        return fail(plan, STEP_USER);
    return true;
}

IN_CHILD static bool enter_scratch(struct launch *launch, const char *path)
{
    if (mkdir(path, 0700) < 0)
        return false;
    launch->made_scratch = true;
    return chdir(path) == 0;
}

IN_CHILD static bool enter_directory(struct plan *plan)
{
    struct launch *launch = plan->launch;
    const struct task_request *request = launch->request;
    /* A relative path must not lead into the runner's own folder. */
    if (request->cwd[0] && (request->cwd[0] == '/' || chdir("/") == 0) && chdir(request->cwd) == 0)
        return true;
    if (request->cwd[0] && request->cwd_required)
        return fail(plan, STEP_CWD);
    return enter_scratch(launch, launch->scratch) ||
           enter_scratch(launch, plan->scratch_fallback) || fail(plan, STEP_SCRATCH);
}

/* Standard error comes first, so that it can be told what else went wrong. */
IN_CHILD static bool redirect_streams(struct plan *plan)
{
    static const int targets[] = {STDERR_FILENO, STDIN_FILENO, STDOUT_FILENO};
    struct launch *launch = plan->launch;
    if (plan->cwd)
        syscall(SYS_getcwd, plan->cwd, PATH_MAX);
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        int target = plan->last_redirect = targets[i];
        const struct redirect *redirect = &launch->request->redirects[target];
        if (!redirect->path[0])
            continue;
        if (target != STDIN_FILENO && redirect->path[0] != '/' && launch->made_scratch)
            launch->output_not_redirected = true;
        else if (!redirect_open(redirect, target, &plan->opened[target]))
            return fail(plan, STEP_REDIRECT);
    }
    return true;
}

IN_CHILD static void execute(struct plan *plan)
{
    sigset_t none;
    sigemptyset(&none);
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &none, NULL, _NSIG / 8);
    bool searching = plan->programs.count > 1;
    enum step step = STEP_FIND;
    int cause = ENOENT;
    vec_each (program, &plan->programs) {
        /* A folder of the PATH that the user cannot search is as good as empty. */
        if (searching && access(*program, F_OK) < 0)
            continue;
        syscall(SYS_execve, *program, plan->argv.items, plan->envp.items);
        int refusal = errno;
        bool absent = (refusal == ENOENT || refusal == ENOTDIR) && access(*program, F_OK) < 0;
        if (!absent) {
            step = STEP_EXECUTE;
            cause = refusal;
        }
        if (!absent && refusal != EACCES)
            break;
    }
    plan->failed_step = step;
    plan->cause = cause;
}

IN_CHILD static int child_main(void *context)
{
    struct plan *plan = context;
    if (set_up(plan) && become_user(plan) && enter_directory(plan) && redirect_streams(plan))
        execute(plan);
    return EXIT_CANNOT_EXECUTE;
}

static const char *find_variable(const string_vec *env, const char *name)
{
    size_t length = strlen(name);
    vec_each (variable, env)
        if (strncmp(*variable, name, length) == 0 && (*variable)[length] == '=')
            return *variable + length + 1;
    return NULL;
}

static void add_default(struct plan *plan, const char *name, const char *value)
{
    if (find_variable(&plan->launch->request->env, name))
        return;
    struct buf variable = {0};
    buf_printf(&variable, "%s=%s", name, value);
    vec_push(&plan->defaults, buf_take_text(&variable));
}

static void list_programs(struct plan *plan, const char *command, const char *path)
{
    if (!path || !command[0] || strchr(command, '/')) {
        vec_push(&plan->programs, alloc_string(command));
        return;
    }
    for (bool more = true; more;) {
        size_t length = strcspn(path, ":");
        struct buf program = {0};
        buf_append(&program, path, length);
        buf_printf(&program, "%s/%s", length ? "" : ".", command);
        vec_push(&plan->programs, buf_take_text(&program));
        more = path[length] == ':';
        path += length + 1;
    }
}

static const char *command_of(const struct task_request *request)
{
    return request->command.count ? request->command.items[0] : "";
}

static void make_room_for_cwd(struct plan *plan)
{
    const struct task_request *request = plan->launch->request;
    const char *name = request->cwd_variable;
    if (!name[0] && !request->redirects[STDERR_FILENO].path[0])
        return;
    buf_printf(&plan->cwd_variable, "%s=", name);
    plan->cwd = memset(buf_extend(&plan->cwd_variable, PATH_MAX), 0, PATH_MAX);
    if (name[0] && !find_variable(&request->env, name))
        vec_push(&plan->envp, (char *)plan->cwd_variable.data);
}

static void prepare(struct plan *plan)
{
    const struct task_request *request = plan->launch->request;
    add_default(plan, "HOME", plan->account.home);
    add_default(plan, "USER", request->user);
    add_default(plan, "LOGNAME", request->user);
    vec_each (variable, &plan->defaults)
        vec_push(&plan->envp, *variable);
    vec_each (variable, &request->env)
        vec_push(&plan->envp, *variable);
    make_room_for_cwd(plan);
    vec_push(&plan->envp, NULL);
    vec_each (argument, &request->command)
        vec_push(&plan->argv, *argument);
    vec_push(&plan->argv, NULL);
    list_programs(plan, command_of(request), find_variable(&request->env, "PATH"));
    plan->scratch_fallback = scratch_fallback(plan->launch->scratch);
    getrlimit(RLIMIT_NOFILE, &plan->open_files);
    plan->open_files.rlim_cur = MIN(request->open_files, plan->open_files.rlim_max);
    struct launch *launch = plan->launch;
    if (launch->cgroup)
        plan->cgroup_entrance =
            cgroup_make(launch->cgroup, &request->assignment.demand, &launch->bounds);
}

void launch_describe_failure(struct attempt_end *end, enum ending ending, int exit_code,
                             const char *detail)
{
    *end = (struct attempt_end){.ending = ending, .exit_code = exit_code};
    struct buf printable = {0};
    text_append_printable(&printable, detail);
    size_t size = MIN(printable.size, sizeof(end->detail) - 1);
    while (size > 0 && !text_is_utf8((struct slice){printable.data, size}))
        size--;
    memcpy(end->detail, buf_text(&printable), size);
    buf_free(&printable);
}

static const char *why_not_executed(int cause)
{
    if (cause == ENOENT)
        return "its interpreter is missing: check its #! line, which must not end in CRLF";
    if (cause == ENOEXEC)
        return "not a program for this machine; a script needs a #! line";
    return strerror(cause);
}

static void explain_redirect(const struct plan *plan, struct error *error)
{
    static const char *const options[REDIRECT_COUNT] = {"--stdin", "--stdout", "--stderr"};
    const struct task_request *request = plan->launch->request;
    bool lacks_folder = plan->cause == ENOENT && plan->last_redirect != STDIN_FILENO;
    error_failed(error, "cannot open %.*s for %s as user %s: %s", MAX_QUOTED_BYTES,
                 request->redirects[plan->last_redirect].path, options[plan->last_redirect],
                 request->user,
                 lacks_folder ? "its folder does not exist: make it first" : strerror(plan->cause));
}

static void explain(const struct plan *plan, struct error *error)
{
    const struct task_request *request = plan->launch->request;
    const char *command = command_of(request);
    const char *cause = strerror(plan->cause);
    const int most = MAX_QUOTED_BYTES;
    switch (plan->failed_step) {
    case STEP_USER:
        error_failed(error, "cannot become user %s: %s", request->user, cause);
        break;
    case STEP_CWD:
        error_failed(error, "cannot enter the directory %.*s as user %s: %s", most, request->cwd,
                     request->user, cause);
        break;
    case STEP_SCRATCH:
        error_failed(error, "cannot make the scratch directory %s: %s", plan->scratch_fallback,
                     cause);
        break;
    case STEP_REDIRECT:
        explain_redirect(plan, error);
        break;
    case STEP_FIND:
        error_failed(error, "no such command: %.*s%s", most, command,
                     strchr(command, ' ') ? " (there is no shell; for one, use sh -c '...')" : "");
        break;
    case STEP_EXECUTE:
        error_failed(error, "cannot execute %.*s: %s", most, command,
                     why_not_executed(plan->cause));
        break;
    default:
        error_failed(error, "cannot set up a process: %s", cause);
    }
}

static void report(struct launch *launch, enum ending ending, int exit_code,
                   const struct error *error)
{
    launch->failed = true;
    launch_describe_failure(&launch->failure, ending, exit_code, error->text);
}

static void spawn(struct plan *plan)
{
    struct launch *launch = plan->launch;
    _Alignas(16) char stack[CHILD_STACK_BYTES];
    const int flags = CLONE_VM | CLONE_VFORK | CLONE_PARENT_SETTID | SIGCHLD;
    struct error error;
    if (clone(child_main, stack + sizeof(stack), flags, plan, launch->pid) < 0) {
        error_failed(&error, "cannot make a process: %s", strerror(errno));
        report(launch, ENDING_UNSTARTED, -1, &error);
    } else if (plan->failed_step != STEP_NONE) {
        explain(plan, &error);
        report(launch, ENDING_CANNOT_START,
               plan->failed_step == STEP_FIND ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE, &error);
    }
}

static void remember_stderr(const struct plan *plan)
{
    struct launch *launch = plan->launch;
    const char *path = launch->request->redirects[STDERR_FILENO].path;
    launch->stderr_file = plan->opened[STDERR_FILENO];
    if (!launch->stderr_file.st_mode)
        return;
    struct buf absolute = {0};
    if (path[0] != '/')
        buf_printf(&absolute, "%s/", plan->cwd);
    buf_append_string(&absolute, path);
    launch->stderr_path = buf_take_text(&absolute);
}

void launch_run(struct launch *launch)
{
    struct plan plan = {.launch = launch, .cgroup_entrance = -1};
    struct error error;
    if (account_find(launch->request->user, &plan.account, &error)) {
        prepare(&plan);
        spawn(&plan);
        remember_stderr(&plan);
    } else {
        report(launch, ENDING_CANNOT_START, EXIT_CANNOT_EXECUTE, &error);
    }
    for (size_t i = 0; i < OUTPUT_STREAM_COUNT; i++)
        close(launch->outputs[i]);
    if (plan.cgroup_entrance >= 0)
        close(plan.cgroup_entrance);
    buf_free(&plan.cwd_variable);
    account_free(&plan.account);
    vec_free(&plan.argv);
    vec_free(&plan.envp);
    string_vec_free(&plan.defaults);
    string_vec_free(&plan.programs);
    free(plan.scratch_fallback);
}
