/* What an operator can set on a queue. Values travel as text, and one table reads them for the
 * command line, the simulator's files and the log. */
#pragma once

#include "match/place/spec.h"

enum {
    MAX_QUEUES = 10000,
    MAX_QUEUE_DEPTH = 16,
    MAX_QUEUE_NAME_BYTES = 256,
    MAX_LIMITS = 10000,
    MAX_LIMIT_NAME_BYTES = 64,
};
#define NO_CAP UINT64_MAX

enum queue_order {
    ORDER_FAIR,
    ORDER_FIFO,
    ORDER_BALANCED,
    ORDER_WEIGHTED,
    ORDER_CASCADE,
};

/* Cpus, or a part of the parent's. */
struct quota {
    bool is_set;
    bool is_percent;
    double amount;
};

struct amounts {
    uint64_t cpus;
    uint64_t gpus;
    uint64_t memory_mib;
};

struct weight_factors {
    double priority;
    double age; /* for each second */
    double error;
    double running;
};

/* It owns all that it points to. */
struct queue_settings {
    int32_t offset;
    bool fence;
    struct quota quota;
    bool surplus;
    struct amounts max; /* NO_CAP where there is none */
    uint64_t user_max_cpus;
    bool preempt;
    int64_t min_runtime_ms;
    enum queue_order order;
    uint32_t buffer;
    struct weight_factors factors;
    double top_share; /* from 0 to 1 */
    string_vec require;
    string_vec prefer;
    int64_t prefer_wait_ms;
};

struct queue_field {
    const char *name;       /* as an option, without the dashes; also its name in the log */
    const char *value_name; /* NULL for a switch, which takes true or false and has a --no- form */
    const char *help;
    bool is_repeatable;
};

/* Ends with a row of zeroes. */
extern const struct queue_field queue_fields[];

void queue_settings_init(struct queue_settings *settings);
void queue_settings_free(struct queue_settings *settings);
/* Replaces a field with these values; with none, or "none", by its default. After a failure the
 * settings are as they were. An error does not name the field. */
bool queue_settings_set(struct queue_settings *settings, const char *field,
                        const string_vec *values, struct error *error);
const char *queue_order_name(enum queue_order order);

/* Names of queues and limits are kept in lower case. These two want them so. */
bool queue_name_check(const char *name, struct error *error);
bool limit_name_check(const char *name, struct error *error);

struct limit_use {
    char name[MAX_LIMIT_NAME_BYTES + 1];
    uint32_t units;
};

/* From NAME or NAME:N, in any letter case. */
bool limit_use_parse(const char *text, struct limit_use *use, struct error *error);
