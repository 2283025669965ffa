/* The cluster's settings: a fold over setting records, in whatever order they came. Each field of
 * each queue, limit or machine keeps the change with the highest version. */
#pragma once

#include "match/queue/settings.h"
#include "node/core/job.h"

/* Fields that are not an operator's own. */
#define FIELD_DECLARED "declared" /* of a queue or a limit: it has a value until it is removed */
#define FIELD_MAX "max"           /* of a limit */
#define FIELD_DRAINED "drained"   /* of a machine, which is named by charter_id_text() */
#define FIELD_ATTRIBUTE "attr."   /* likewise, with the attribute's name in lower case after it */
#define FIELD_STEWARD "steward"   /* of a cap: a machine's name, and the version is the term */

struct provision {
    const struct record *record;
    const struct setting_change *change; /* in it */
};

/* All that is set on one thing. */
struct article {
    enum setting_scope scope;
    const char *name;
    uint64_t changes; /* ever seen */
    VEC(struct provision) fields;
    struct queue_settings *settings; /* of a queue */
    int64_t changed_ms;
};

/* Zero is empty. */
struct charter {
    struct map articles;
    string_vec watched;  /* as in struct class_context */
    struct map contexts; /* by queue; made on demand */
    bool adds_rules;     /* some queue has had requirements or preferences */
    bool has_queue_caps; /* some queue has had a cap */
    bool classes_are_stale;
};

void charter_free(struct charter *charter, struct record_pool *records);
void charter_apply(struct charter *charter, struct record_pool *records,
                   const struct record *record, int64_t now_ms);
/* Notes what the machine reads of jobs. */
void charter_watch(struct charter *charter, const struct machine *machine);

/* NULL if nothing was ever set on it. */
const struct article *charter_find(const struct charter *charter, enum setting_scope scope,
                                   const char *name);
/* These three take NULL for the article, and give NULL if the field has no value. */
const struct provision *article_field(const struct article *article, const char *field);
const char *article_value(const struct article *article, const char *field);
bool article_is_declared(const struct article *article);

/* The queues with settings on the way from the top down to this one. Returns how many. */
size_t charter_path(const struct charter *charter, const char *queue,
                    const struct article *path[MAX_QUEUE_DEPTH]);
/* Borrowed; NULL where nothing but the job makes its class. */
struct job_context *charter_context(struct charter *charter, const char *queue);
/* Rises with every change to the job's queues and limits. */
uint64_t charter_changes_for(const struct charter *charter, const struct job_spec *spec);

struct id_text {
    char text[17];
};

struct id_text charter_id_text(node_id id);
/* Adds a change that outranks all that this node has seen. `values` may be NULL. */
void charter_draft(const struct charter *charter, setting_change_vec *draft,
                   enum setting_scope scope, const char *name, const char *field,
                   const string_vec *values);
/* The same, with one value, or none for NULL. */
void charter_draft_text(const struct charter *charter, setting_change_vec *draft,
                        enum setting_scope scope, const char *name, const char *field,
                        const char *value);
bool field_is_a_cap(const char *field);
