/* The commands: one table, from which dispatch and help both come. */
#pragma once

#include "tools/cli/arguments.h"
#include "tools/cli/client.h"

enum {
    EXIT_TIMED_OUT = 124
};

/* What a command takes besides options. */
enum words {
    WORDS_NONE,
    WORDS_ONE,
    WORDS_TWO,
    WORDS_SOME,    /* at least one */
    WORDS_SEVERAL, /* at least two */
    WORDS_ANY,
    WORDS_EXPRESSION, /* one, which may start with a minus */
    WORDS_COMMAND,    /* any, and the first ends the options */
};

struct invocation {
    struct arguments arguments;
    struct client client;
    int exit_status; /* for a command that returns true */
};

typedef bool command_fn(struct invocation *it, struct error *error);

struct command {
    const char *name; /* one word or two */
    const char *usage;
    command_fn *run;
    enum words words;
    unsigned groups;
    const char *summary;
    const char *details; /* or NULL */
    const char *example;
    const char *section;          /* the heading that it begins in the list of commands, or NULL */
    const struct option *options; /* its own, for arguments_apply_own(); or NULL */
};

/* A row without a name ends the table. */
extern const struct command commands[];

static inline bool command_takes(const struct command *command, const struct option *option)
{
    return option->groups & (command->groups | GROUP_ALWAYS);
}

/* NULL if it has none. */
const struct option *command_own_options(const struct command *command);
/* Takes the command's one or two words from `*words`, which end with NULL. */
const struct command *command_find(char ***words, struct error *error);
/* Such as "node" of "node drain". */
bool command_is_in_family(const struct command *command, const char *word);
/* Whether the word begins some commands, and is none itself. */
bool commands_have_family(const char *word);
/* Runs a command line, and returns its exit status. */
int commands_main(char **argv);

void help_describe_all(struct buf *out);
void help_describe_family(struct buf *out, const char *word);
void help_describe(struct buf *out, const struct command *command);

command_fn command_help, command_keygen, command_agent, command_eval;
command_fn command_token, command_revoke, command_dashboard;
extern const struct option token_options[], revoke_options[];
command_fn command_events, command_usage, command_doctor;
extern const struct option events_options[], usage_options[], doctor_options[];
command_fn command_sim;
extern const struct option sim_options[];
command_fn command_submit, command_match, command_run, command_logs;
struct logs_choices {
    uint32_t attempt; /* 0 for the one that counts */
};
extern const struct option logs_options[];
command_fn command_wait, command_change, command_jobs, command_why, command_show;
command_fn command_fetch;
extern const struct option show_options[], fetch_options[];
command_fn command_nodes, command_forget, command_drain, command_resume, command_set_node;
command_fn command_status, command_leave, command_restart;
command_fn command_queues, command_set_queue, command_remove_queue;
command_fn command_limits, command_set_limit, command_remove_limit;

/* Those of `queue set`, made from the table of settings at the first call. */
const struct option *queue_options(void);

/* Those of the command line. `interrupted` may be NULL. A dry run leaves `*result` NULL. */
bool submit_jobs(struct invocation *it, const volatile sig_atomic_t *interrupted, json_t **result,
                 struct error *error);
/* A request about the jobs that the words name. NULL if one is not an id. */
json_t *request_about(const char *operation, const string_vec *words, struct error *error);
