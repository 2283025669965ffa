#include "node/core/ledger/caps.h"

#include "node/core/ledger/private.h"

#include <stdio.h>

#define QUEUE_PREFIX "queue:"
#define LIMIT_PREFIX "limit:"
#define SEIZED "seized" /* a second value of the steward's field */

struct cap_name cap_of_queue(const char *queue)
{
    struct cap_name cap;
    snprintf(cap.text, sizeof(cap.text), QUEUE_PREFIX "%.*s",
             (int)MIN(strcspn(queue, "."), MAX_QUEUE_NAME_BYTES), queue);
    return cap;
}

struct cap_name cap_of_limit(const char *limit)
{
    struct cap_name cap;
    snprintf(cap.text, sizeof(cap.text), LIMIT_PREFIX "%.*s", MAX_LIMIT_NAME_BYTES, limit);
    return cap;
}

uint64_t cap_id(const char *cap)
{
    return key_of_bytes(slice_of_string(cap)).low | 1;
}

const char *cap_limit_name(const char *cap)
{
    return strncmp(cap, LIMIT_PREFIX, strlen(LIMIT_PREFIX)) == 0 ? cap + strlen(LIMIT_PREFIX)
                                                                 : NULL;
}

static bool queue_has_cap(const struct ledger *ledger, const char *queue)
{
    const struct cluster_settings *settings = ledger_settings(ledger);
    const struct settings_object *path[MAX_QUEUE_DEPTH];
    for (size_t i = settings->has_queue_caps ? settings_path(settings, queue, path) : 0; i-- > 0;) {
        const struct queue_settings *caps = path[i]->settings;
        if (!caps->surplus || caps->user_max_cpus != NO_CAP || caps->max.cpus != NO_CAP ||
            caps->max.gpus != NO_CAP || caps->max.memory_mib != NO_CAP)
            return true;
    }
    return false;
}

static int compare_caps(const void *a, const void *b)
{
    return strcmp(((const struct cap_name *)a)->text, ((const struct cap_name *)b)->text);
}

cap_name_vec ledger_caps_of(const struct ledger *ledger, const struct job_spec *spec)
{
    cap_name_vec caps = {0};
    vec_each (text, &spec->limits) {
        struct limit_use use;
        if (limit_use_parse(*text, &use, NULL))
            vec_push(&caps, cap_of_limit(use.name));
    }
    if (queue_has_cap(ledger, spec_queue(spec)))
        vec_push(&caps, cap_of_queue(spec_queue(spec)));
    vec_sort(&caps, compare_caps);
    return caps;
}

bool ledger_needs_permits(const struct ledger *ledger, const struct job_spec *spec)
{
    return spec->limits.count > 0 || queue_has_cap(ledger, spec_queue(spec));
}

bool job_counts_against(const struct job *job, const char *cap)
{
    bool counts = strcmp(cap_of_queue(spec_queue(job->spec)).text, cap) == 0;
    vec_each (text, &job->spec->limits) {
        struct limit_use use;
        counts |=
            limit_use_parse(*text, &use, NULL) && strcmp(cap_of_limit(use.name).text, cap) == 0;
    }
    return counts;
}

uint32_t ledger_cap_revision(const struct ledger *ledger, const char *cap)
{
    uint32_t revision = 0;
    ledger_each (view, ledger)
        if (view->job->spec->revision > revision && job_is_open(view->job) &&
            job_counts_against(view->job, cap))
            revision = view->job->spec->revision;
    return revision;
}

bool ledger_lacks_permitted_job(const struct ledger *ledger, const char *cap)
{
    uint64_t id = cap_id(cap);
    map_each (entry, &ledger->early_permits) {
        const uint64_t *permitted_by = entry->value;
        if (*permitted_by == id || *permitted_by == 0)
            return true;
    }
    return false;
}

struct cap_term ledger_cap_term(const struct ledger *ledger, const char *cap)
{
    const struct settings_object *object = settings_find(&ledger->settings, SCOPE_CAP, cap);
    const struct settings_field *field = settings_object_field(object, FIELD_STEWARD);
    if (!field)
        return (struct cap_term){0};
    const string_vec *values = &field->change->values;
    return (struct cap_term){{field->change->version, strtoull(values->items[0], NULL, 16)},
                             field->record,
                             object->changed_ms,
                             values->count > 1 && strcmp(values->items[1], SEIZED) == 0};
}

void ledger_draft_cap_term(const struct ledger *ledger, setting_change_vec *draft, const char *cap,
                           node_id steward, bool is_seized)
{
    struct id_text name = id_as_text(steward);
    char *values[] = {name.text, SEIZED};
    settings_draft(&ledger->settings, draft, SCOPE_CAP, cap, FIELD_STEWARD,
                   &(string_vec){values, is_seized ? 2 : 1});
}
