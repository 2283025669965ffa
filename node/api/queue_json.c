#include "node/api/queue_json.h"

#include "gossip/base/text.h"
#include "node/api/fields.h"
#include "node/api/option_json.h"

static const struct queue_field *find_field(const char *key, struct error *error)
{
    struct spelling spelling = {.word = key};
    for (const struct queue_field *field = queue_fields; field->name; field++) {
        if (option_name_matches(field->name, key))
            return field;
        spelling_offer(&spelling, field->name);
    }
    if (spelling.best)
        error_input(error, "unknown setting \"%.64s\": did you mean \"%s\"?", key, spelling.best);
    else
        error_input(error, "unknown setting \"%.64s\": 'shoal queue set --help' lists them", key);
    return NULL;
}

/* {"cpus": 8, "gpus": null} becomes cpus=8,gpus=none. */
static bool append_pairs(struct buf *out, json_t *object, struct error *error)
{
    const char *name;
    json_t *value;
    json_object_foreach (object, name, value) {
        buf_printf(out, "%s%s=%s", out->size ? "," : "", name, json_is_null(value) ? "none" : "");
        if (!json_is_null(value) && !option_append_scalar(out, value, false, error))
            return false;
    }
    return true;
}

static bool read_values(json_t *value, string_vec *values, struct error *error)
{
    size_t count = json_is_array(value) ? json_array_size(value) : !json_is_null(value);
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        json_t *item = json_is_array(value) ? json_array_get(value, i) : value;
        struct buf text = {0};
        ok = json_is_object(item) ? append_pairs(&text, item, error)
                                  : option_append_scalar(&text, item, false, error);
        vec_push(values, buf_take_text(&text));
    }
    return ok;
}

static bool check_change(const struct queue_change *change, struct error *error)
{
    struct queue_settings trial;
    queue_settings_init(&trial);
    bool ok = queue_settings_set(&trial, change->field, &change->values, error);
    queue_settings_free(&trial);
    return ok;
}

bool queue_changes_read(json_t *object, queue_change_vec *changes, struct error *error)
{
    if (object && !json_is_object(object))
        return error_input(error, "the settings are an object, like {\"quota\": \"40%%\"}");
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value) {
        const struct queue_field *field = find_field(key, error);
        if (!field)
            return false;
        vec_each (earlier, changes)
            if (earlier->field == field->name)
                return error_input(error, "\"%s\" is given twice, in different spellings", key);
        vec_push(changes, (struct queue_change){field->name});
        struct queue_change *change = &changes->items[changes->count - 1];
        if (!read_values(value, &change->values, error) || !check_change(change, error))
            return error_prefix(error, "--%s", field->name);
    }
    return true;
}

void queue_changes_free(queue_change_vec *changes)
{
    vec_each (change, changes)
        string_vec_free(&change->values);
    vec_free(changes);
}

static json_t *write_cap(uint64_t cap)
{
    return cap == NO_CAP ? json_null() : json_integer((json_int_t)cap);
}

static json_t *write_quota(struct quota quota)
{
    if (!quota.is_set)
        return json_null();
    return quota.is_percent ? json_sprintf("%.10g%%", quota.amount) : field_of_real(quota.amount);
}

json_t *queue_settings_write(const struct queue_settings *settings)
{
    json_t *object = json_object();
    field_set_integer(object, "offset", settings->offset);
    field_set_flag(object, "fence", settings->fence);
    field_set(object, "quota", write_quota(settings->quota));
    field_set_flag(object, "surplus", settings->surplus);
    field_set(object, "max",
              json_pack("{s:o,s:o,s:o}", "cpus", write_cap(settings->max.cpus), "gpus",
                        write_cap(settings->max.gpus), "memory",
                        write_cap(settings->max.memory_mib)));
    field_set(object, "user_max", write_cap(settings->user_max_cpus));
    field_set_flag(object, "preempt", settings->preempt);
    field_set(object, "min_runtime", field_of_real((double)settings->min_runtime_ms / 1000));
    field_set_text(object, "order", queue_order_name(settings->order));
    field_set_integer(object, "buffer", settings->buffer);
    field_set(object, "priority_weight", field_of_real(settings->factors.priority));
    field_set(object, "age_weight", field_of_real(settings->factors.age));
    field_set(object, "error_weight", field_of_real(settings->factors.error));
    field_set(object, "running_weight", field_of_real(settings->factors.running));
    field_set(object, "top_share", json_sprintf("%.10g%%", 100 * settings->top_share));
    field_set(object, "require", field_of_texts(&settings->require));
    field_set(object, "prefer", field_of_texts(&settings->prefer));
    field_set(object, "prefer_wait", field_of_real((double)settings->prefer_wait_ms / 1000));
    return object;
}
