/* The command line, parsed against the tables of commands and options. */
#pragma once

#include "match/place/spec.h"
#include "node/api/option.h"

/* A command names the groups of options that it takes. */
enum option_group {
    GROUP_JOB = 1 << 0, /* the whole of job_options */
    GROUP_SOCKET = 1 << 1,
    GROUP_JSON = 1 << 2,
    GROUP_FILE = 1 << 3,
    GROUP_DRY_RUN = 1 << 4,
    GROUP_WAIT = 1 << 5,
    GROUP_JOBS = 1 << 6,
    GROUP_SHOW = 1 << 7,
    GROUP_LOGS = 1 << 8,
    GROUP_SET = 1 << 9,
    GROUP_EVAL = 1 << 10,
    GROUP_ALWAYS = 1 << 11,
};

struct command;

/* It owns all that it points to, but the command and `argv`. */
struct arguments {
    const struct command *command; /* NULL if there is none, as in `shoal --help` */
    char **argv;
    string_vec words; /* what is not an option */
    struct job_spec job;
    typed_option_vec typed; /* a job's options, or else those of the command's own table */

    bool help;
    const char *family; /* the first word, in `shoal node --help` */
    bool version;
    bool json;
    bool dry_run;
    bool all;
    bool standard_error;
    bool follow;
    bool has_timeout;
    bool has_priority;
    bool has_max_running;
    int32_t priority;
    int32_t max_running;
    int64_t timeout_ms;
    char *socket;
    string_vec files;
    string_vec attrs;
    string_vec labels;
    string_vec states;
    string_vec users;
    string_vec queues;
    string_vec names;
};

/* They fill a struct arguments. A row without a name ends the table. */
extern const struct option command_options[];

/* `argv` ends with NULL. The caller frees the arguments either way. */
bool arguments_parse(char **argv, struct arguments *arguments, struct error *error);
/* Sets what the command's own table fills. The caller then frees that with options_free(). */
bool arguments_apply_own(const struct arguments *arguments, void *target, struct error *error);
void arguments_free(struct arguments *arguments);
