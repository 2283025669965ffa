#include "match/queue/settings.h"

#include "gossip/base/text.h"
#include "gossip/base/units.h"
#include "match/expr/expr.h"

#include <ctype.h>
#include <strings.h>

enum {
    MAX_AMOUNT = INT32_MAX, /* of cpus, gpus and units */
    MAX_FACTOR = 1000000000,
};

enum field {
    FIELD_OFFSET,
    FIELD_FENCE,
    FIELD_QUOTA,
    FIELD_SURPLUS,
    FIELD_MAX,
    FIELD_USER_MAX,
    FIELD_PREEMPT,
    FIELD_MIN_RUNTIME,
    FIELD_ORDER,
    FIELD_BUFFER,
    FIELD_PRIORITY_WEIGHT,
    FIELD_AGE_WEIGHT,
    FIELD_ERROR_WEIGHT,
    FIELD_RUNNING_WEIGHT,
    FIELD_TOP_SHARE,
    FIELD_REQUIRE,
    FIELD_PREFER,
    FIELD_PREFER_WAIT,
    FIELD_COUNT,
};

const struct queue_field queue_fields[FIELD_COUNT + 1] = {
    [FIELD_OFFSET] = {"offset", "N", "add this to the queue's priority (0)"},
    [FIELD_FENCE] = {"fence", NULL, "hide the priorities inside: the queue's own is its offset"},
    [FIELD_QUOTA] = {"quota", "N[%]", "its share: cpus, or a percentage of its parent's"},
    [FIELD_SURPLUS] = {"surplus", NULL, "let it borrow idle cpus beyond its quota (on)"},
    [FIELD_MAX] = {"max", "LIST", "cap it and its children: cpus=N,gpus=N,memory=SIZE"},
    [FIELD_USER_MAX] = {"user-max", "N", "cap each user's cpus in it"},
    [FIELD_PREEMPT] = {"preempt", NULL, "take its quota back by evicting others' tasks"},
    [FIELD_MIN_RUNTIME] = {"min-runtime", "DURATION",
                           "never evict its tasks before they are this old (0)"},
    [FIELD_ORDER] = {"order", "ORDER", "fair (the default), fifo, balanced, weighted or cascade"},
    [FIELD_BUFFER] = {"buffer", "N", "weighted: a machine's last job counts N fewer tasks (1)"},
    [FIELD_PRIORITY_WEIGHT] = {"priority-weight", "X", "weighted: gain for each priority (100)"},
    [FIELD_AGE_WEIGHT] = {"age-weight", "X", "weighted: gain for each second of age (3)"},
    [FIELD_ERROR_WEIGHT] = {"error-weight", "X", "weighted: loss for each failed attempt (10)"},
    [FIELD_RUNNING_WEIGHT] = {"running-weight", "X", "weighted: loss for each running task (100)"},
    [FIELD_TOP_SHARE] = {"top-share", "N%", "cascade: each job's share of what is left (70%)"},
    [FIELD_REQUIRE] = {"require", "EXPR", "add a requirement to its jobs", true},
    [FIELD_PREFER] = {"prefer", "EXPR", "add a preference to its jobs", true},
    [FIELD_PREFER_WAIT] = {"prefer-wait", "DURATION",
                           "make its jobs wait this long for the best score"},
};

/* Where a field is kept, and how its text is read. A reader writes only if it succeeds. */
struct storage {
    size_t offset;
    size_t size;
    bool (*read)(const char *text, void *value, struct error *error);
};

static const struct queue_settings defaults = {
    .surplus = true,
    .max = {NO_CAP, NO_CAP, NO_CAP},
    .user_max_cpus = NO_CAP,
    .order = ORDER_FAIR,
    .buffer = 1,
    .factors = {.priority = 100, .age = 3, .error = 10, .running = 100},
    .top_share = 0.7,
};

static const char *const order_names[] = {
    [ORDER_FAIR] = "fair",         [ORDER_FIFO] = "fifo",       [ORDER_BALANCED] = "balanced",
    [ORDER_WEIGHTED] = "weighted", [ORDER_CASCADE] = "cascade",
};

const char *queue_order_name(enum queue_order order)
{
    return order_names[order];
}

static bool refuse(const char *text, const char *complaint, struct error *error)
{
    struct buf shown = {0};
    text_append_printable(&shown, text);
    error_input(error, "'%.300s' %s", buf_text(&shown), complaint);
    buf_free(&shown);
    return false;
}

static const char *skip_spaces(const char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    return text;
}

/* In any letter case, and with any spaces around it. */
static bool is_word(const char *text, const char *word)
{
    text = skip_spaces(text);
    return strncasecmp(text, word, strlen(word)) == 0 && !*skip_spaces(text + strlen(word));
}

/* A decimal number, perhaps with a percent sign. It may be infinite, but is never NaN. */
static bool parse_number(const char *text, double *number, bool *is_percent)
{
    text = skip_spaces(text);
    char *end;
    *number = strtod(text, &end) + 0.0; /* without a negative zero */
    if (end == text || (size_t)(end - text) > strspn(text, "+-.0123456789eE"))
        return false;
    *is_percent = is_word(end, "%");
    return *is_percent || is_word(end, "");
}

static bool read_switch(const char *text, void *value, struct error *error)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (is_word(text, words[i])) {
            *(bool *)value = i % 2 == 1;
            return true;
        }
    }
    return refuse(text, "is neither true nor false", error);
}

static bool read_offset(const char *text, void *value, struct error *error)
{
    int64_t number;
    if (!units_parse_integer(text, INT32_MIN, INT32_MAX, &number, error))
        return false;
    *(int32_t *)value = (int32_t)number;
    return true;
}

static bool read_buffer(const char *text, void *value, struct error *error)
{
    int64_t number;
    if (!units_parse_integer(text, 0, MAX_JOB_TASKS, &number, error))
        return false;
    *(uint32_t *)value = (uint32_t)number;
    return true;
}

static bool read_amount(const char *text, void *value, struct error *error)
{
    int64_t number;
    if (!units_parse_integer(text, 0, MAX_AMOUNT, &number, error))
        return false;
    *(uint64_t *)value = (uint64_t)number;
    return true;
}

static bool read_memory(const char *text, void *value, struct error *error)
{
    uint32_t size_mib;
    if (!units_parse_size(text, &size_mib, error))
        return false;
    *(uint64_t *)value = size_mib;
    return true;
}

static bool read_duration(const char *text, void *value, struct error *error)
{
    int64_t duration_ms;
    if (!units_parse_duration(text, &duration_ms, error))
        return false;
    if (duration_ms > MAX_DURATION_MS)
        return refuse(text, "is too long: the most is 3650d", error);
    *(int64_t *)value = duration_ms;
    return true;
}

static bool read_quota(const char *text, void *value, struct error *error)
{
    struct quota quota = {.is_set = true};
    if (!parse_number(text, &quota.amount, &quota.is_percent))
        return refuse(text, "is not a quota: give cpus, as in 40, or a share, as in 25%", error);
    if (quota.is_percent && (quota.amount < 0 || quota.amount > 100))
        return refuse(text, "is out of range: a share is from 0% to 100%", error);
    if (quota.amount < 0 || quota.amount > MAX_AMOUNT)
        return refuse(text, "is out of range: give from 0 to 2147483647 cpus", error);
    *(struct quota *)value = quota;
    return true;
}

static bool read_share(const char *text, void *value, struct error *error)
{
    double number;
    bool is_percent;
    if (!parse_number(text, &number, &is_percent) || number < 0 || number > (is_percent ? 100 : 1))
        return refuse(text, "is not a share from 0% to 100%: write it as 70% or 0.7", error);
    *(double *)value = is_percent ? number / 100 : number;
    return true;
}

static bool read_factor(const char *text, void *value, struct error *error)
{
    double number;
    bool is_percent;
    if (!parse_number(text, &number, &is_percent) || is_percent || number < 0 ||
        number > MAX_FACTOR)
        return refuse(text, "is not a number from 0 to 1000000000", error);
    *(double *)value = number;
    return true;
}

static bool read_order(const char *text, void *value, struct error *error)
{
    for (size_t order = 0; order < COUNT_OF(order_names); order++) {
        if (is_word(text, order_names[order])) {
            *(enum queue_order *)value = (enum queue_order)order;
            return true;
        }
    }
    return refuse(text, "is not an order: use fair, fifo, balanced, weighted or cascade", error);
}

static bool read_max_item(char *item, struct amounts *max, struct error *error)
{
    char *amount = strchr(item, '=');
    if (!amount)
        return refuse(item, "is not a cap: write cpus=N, gpus=N or memory=SIZE", error);
    *amount++ = '\0';
    uint64_t *cap = is_word(item, "cpus")     ? &max->cpus
                    : is_word(item, "gpus")   ? &max->gpus
                    : is_word(item, "memory") ? &max->memory_mib
                                              : NULL;
    if (!cap)
        return refuse(item, "cannot be capped: use cpus, gpus or memory", error);
    if (is_word(amount, "none")) {
        *cap = NO_CAP;
        return true;
    }
    return (cap == &max->memory_mib ? read_memory : read_amount)(amount, cap, error);
}

static bool read_max(const char *text, void *value, struct error *error)
{
    struct amounts max = defaults.max;
    char *copy = alloc_string(text);
    bool is_sound = true;
    for (char *rest = copy; rest && is_sound;)
        is_sound = read_max_item(strsep(&rest, ","), &max, error);
    free(copy);
    if (is_sound)
        *(struct amounts *)value = max;
    return is_sound;
}

#define PLACE_OF(member) offsetof(struct queue_settings, member), sizeof(defaults.member)

static const struct storage storages[FIELD_COUNT] = {
    [FIELD_OFFSET] = {PLACE_OF(offset), read_offset},
    [FIELD_FENCE] = {PLACE_OF(fence), read_switch},
    [FIELD_QUOTA] = {PLACE_OF(quota), read_quota},
    [FIELD_SURPLUS] = {PLACE_OF(surplus), read_switch},
    [FIELD_MAX] = {PLACE_OF(max), read_max},
    [FIELD_USER_MAX] = {PLACE_OF(user_max_cpus), read_amount},
    [FIELD_PREEMPT] = {PLACE_OF(preempt), read_switch},
    [FIELD_MIN_RUNTIME] = {PLACE_OF(min_runtime_ms), read_duration},
    [FIELD_ORDER] = {PLACE_OF(order), read_order},
    [FIELD_BUFFER] = {PLACE_OF(buffer), read_buffer},
    [FIELD_PRIORITY_WEIGHT] = {PLACE_OF(factors.priority), read_factor},
    [FIELD_AGE_WEIGHT] = {PLACE_OF(factors.age), read_factor},
    [FIELD_ERROR_WEIGHT] = {PLACE_OF(factors.error), read_factor},
    [FIELD_RUNNING_WEIGHT] = {PLACE_OF(factors.running), read_factor},
    [FIELD_TOP_SHARE] = {PLACE_OF(top_share), read_share},
    [FIELD_PREFER_WAIT] = {PLACE_OF(prefer_wait_ms), read_duration},
};

void queue_settings_init(struct queue_settings *settings)
{
    *settings = defaults;
}

void queue_settings_free(struct queue_settings *settings)
{
    string_vec_free(&settings->require);
    string_vec_free(&settings->prefer);
}

static bool asks_for_default(const string_vec *values)
{
    return !values || values->count == 0 ||
           (values->count == 1 && is_word(values->items[0], "none"));
}

static bool set_expressions(string_vec *expressions, const string_vec *values, struct error *error)
{
    size_t count = asks_for_default(values) ? 0 : values->count;
    if (count > MAX_JOB_EXPRESSIONS)
        return error_input(error, "a queue takes at most %d of these: join some into one",
                           MAX_JOB_EXPRESSIONS);
    string_vec copies = {0};
    for (size_t i = 0; i < count; i++) {
        struct expr *expr = expr_compile(values->items[i], error);
        if (!expr) {
            string_vec_free(&copies);
            return false;
        }
        expr_destroy(expr);
        vec_push(&copies, alloc_string(values->items[i]));
    }
    string_vec_free(expressions);
    *expressions = copies;
    return true;
}

static bool refuse_field(const char *field, struct error *error)
{
    struct spelling spelling = {.word = field};
    for (const struct queue_field *known = queue_fields; known->name; known++)
        spelling_offer(&spelling, known->name);
    if (spelling.best)
        return error_input(error, "a queue has no such setting: did you mean %s?", spelling.best);
    return error_input(error, "a queue has no such setting: see shoal queue set --help");
}

bool queue_settings_set(struct queue_settings *settings, const char *field,
                        const string_vec *values, struct error *error)
{
    size_t index = 0;
    while (index < FIELD_COUNT && strcmp(queue_fields[index].name, field) != 0)
        index++;
    if (index == FIELD_COUNT)
        return refuse_field(field, error);
    if (index == FIELD_REQUIRE)
        return set_expressions(&settings->require, values, error);
    if (index == FIELD_PREFER)
        return set_expressions(&settings->prefer, values, error);

    const struct storage *storage = &storages[index];
    void *value = (char *)settings + storage->offset;
    if (asks_for_default(values)) {
        memcpy(value, (const char *)&defaults + storage->offset, storage->size);
        return true;
    }
    if (values->count > 1)
        return error_input(error, "give one value, not %zu", values->count);
    return storage->read(values->items[0], value, error);
}

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-_"

bool queue_name_check(const char *name, struct error *error)
{
    if (strlen(name) > MAX_QUEUE_NAME_BYTES)
        return error_input(error, "a queue's name has at most %d bytes", MAX_QUEUE_NAME_BYTES);
    const char *part = name;
    for (int depth = 1; depth <= MAX_QUEUE_DEPTH; depth++) {
        const char *end = part + strspn(part, NAME_CHARACTERS);
        if (end == part || (*end && *end != '.'))
            return refuse(name,
                          "cannot name a queue: use letters, digits, - and _, "
                          "with a dot between a parent and its child",
                          error);
        if (!*end)
            return true;
        part = end + 1;
    }
    return error_input(error, "queue '%s' is too deep: a name has at most %d parts", name,
                       MAX_QUEUE_DEPTH);
}

bool limit_name_check(const char *name, struct error *error)
{
    if (strlen(name) > MAX_LIMIT_NAME_BYTES)
        return error_input(error, "a limit's name has at most %d bytes", MAX_LIMIT_NAME_BYTES);
    if (!*name || name[strspn(name, NAME_CHARACTERS)])
        return refuse(name, "cannot name a limit: use letters, digits, - and _", error);
    return true;
}

bool limit_use_parse(const char *text, struct limit_use *use, struct error *error)
{
    /* One byte more than a name may have, so that the check sees a long one. */
    char name[MAX_LIMIT_NAME_BYTES + 2] = {0};
    size_t size = strcspn(text, ":");
    for (size_t i = 0; i < MIN(size, sizeof(name) - 1); i++)
        name[i] = (char)tolower((unsigned char)text[i]);
    if (!limit_name_check(name, error))
        return false;
    int64_t units = 1;
    if (text[size] && !units_parse_integer(text + size + 1, 1, MAX_AMOUNT, &units, error))
        return error_prefix(error, "the units of limit %s", name);
    memcpy(use->name, name, sizeof(use->name));
    use->units = (uint32_t)units;
    return true;
}
