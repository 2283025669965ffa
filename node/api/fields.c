#include "node/api/fields.h"

#include "gossip/base/text.h"
#include "node/api/json_text.h"

#include <math.h>
#include <sodium.h>

json_t *field_of_text(const char *text)
{
    return text ? json_string_nocheck(text) : json_null();
}

json_t *field_of_message(const char *text)
{
    if (!text || text_is_utf8(slice_of_string(text)))
        return field_of_text(text);
    struct buf printable = {0};
    text_append_printable(&printable, text);
    json_t *value = field_of_text(buf_text(&printable));
    buf_free(&printable);
    return value;
}

json_t *field_of_texts(const string_vec *texts)
{
    json_t *array = json_array();
    vec_each (text, texts)
        json_array_append_new(array, field_of_text(*text));
    return array;
}

json_t *field_of_bytes(struct slice bytes)
{
    size_t size = sodium_base64_encoded_len(bytes.size, sodium_base64_VARIANT_ORIGINAL);
    char *text = alloc_zeroed(size, 1);
    if (bytes.size > 0)
        sodium_bin2base64(text, size, bytes.data, bytes.size, sodium_base64_VARIANT_ORIGINAL);
    json_t *value = json_string_nocheck(text);
    free(text);
    return value;
}

bool field_append_bytes(struct buf *out, const json_t *object, const char *key)
{
    const char *text = field_text(object, key);
    size_t before = out->size;
    size_t most = strlen(text);
    size_t size = 0;
    int status = sodium_base642bin(buf_extend(out, most), most, text, most, NULL, &size, NULL,
                                   sodium_base64_VARIANT_ORIGINAL);
    buf_truncate(out, before + size);
    return status == 0;
}

json_t *field_of_real(double value)
{
    if (!isfinite(value))
        return json_null();
    bool whole = fabs(value) < 0x1p53 && value == floor(value);
    return whole ? json_integer((json_int_t)value) : json_real(value);
}

void field_set(json_t *object, const char *key, json_t *value)
{
    json_object_set_new(object, key, value);
}

void field_set_text(json_t *object, const char *key, const char *text)
{
    field_set(object, key, field_of_text(text));
}

void field_set_integer(json_t *object, const char *key, int64_t value)
{
    field_set(object, key, json_integer(value));
}

void field_set_flag(json_t *object, const char *key, bool value)
{
    field_set(object, key, json_boolean(value));
}

void field_set_time(json_t *object, const char *key, uint64_t time_us)
{
    uint64_t time_ms = time_us / 1000;
    field_set(object, key, time_us ? field_of_real((double)time_ms / 1000) : json_null());
}

const char *field_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

const char *field_item_text(const json_t *array, size_t index)
{
    const char *text = json_string_value(json_array_get(array, index));
    return text ? text : "";
}

int64_t field_integer(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

double field_real(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

bool field_flag(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_true(value);
}

bool field_is_set(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return value && !json_is_null(value);
}

bool field_read_items(const json_t *request, const char *key, const char *separators,
                      string_vec *items, struct error *error)
{
    const json_t *value = json_object_get(request, key);
    size_t count = json_is_array(value) ? json_array_size(value) : field_is_set(request, key);
    for (size_t i = 0; i < count; i++) {
        const char *text =
            json_is_array(value) ? field_item_text(value, i) : field_text(request, key);
        for (bool more = true; more;) {
            size_t size = strcspn(text, separators);
            if (size == 0 || size > MAX_FILTER_ITEM_BYTES || items->count == MAX_FILTER_ITEMS)
                return error_input(error, "--%s takes up to %d values, each of 1 to %d bytes", key,
                                   MAX_FILTER_ITEMS, MAX_FILTER_ITEM_BYTES);
            vec_push(items, alloc_text(text, size));
            more = text[size];
            text += size + more;
        }
    }
    return true;
}

void field_append_json(struct buf *out, const json_t *value)
{
    json_text_append(out, value);
}
