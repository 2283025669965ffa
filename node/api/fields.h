/* Building and reading JSON objects without a failure to handle at each field. */
#pragma once

#include "gossip/base/buf.h"
#include "gossip/base/error.h"
#include "gossip/base/vec.h"

#include <jansson.h>

/* JSON's null for NULL. The text may hold any bytes, which jansson's own json_string(), json_pack()
 * and json_dumps() refuse: see json_text.h. */
json_t *field_of_text(const char *text);
/* For text that only people read: if it is not UTF-8, it is made printable. */
json_t *field_of_message(const char *text);
json_t *field_of_texts(const string_vec *texts);
/* In base 64. */
json_t *field_of_bytes(struct slice bytes);
/* A whole number where that is exact. */
json_t *field_of_real(double value);

/* Takes over the value. */
void field_set(json_t *object, const char *key, json_t *value);
void field_set_text(json_t *object, const char *key, const char *text);
void field_set_integer(json_t *object, const char *key, int64_t value);
void field_set_flag(json_t *object, const char *key, bool value);
/* Seconds since 1970, to the millisecond, or null for 0. */
void field_set_time(json_t *object, const char *key, uint64_t time_us);

/* A field that is missing, or of another type, reads as "", 0 or false. */
NEVER_NULL const char *field_text(const json_t *object, const char *key);
NEVER_NULL const char *field_item_text(const json_t *array, size_t index);
int64_t field_integer(const json_t *object, const char *key);
double field_real(const json_t *object, const char *key);
bool field_flag(const json_t *object, const char *key);
/* Undoes field_of_bytes(). False if the text is not base 64. */
bool field_append_bytes(struct buf *out, const json_t *object, const char *key);
/* Whether it is there, and not null. */
bool field_is_set(const json_t *object, const char *key);

enum {
    MAX_FILTER_ITEMS = 32, /* of each key; every job is compared with each */
    MAX_FILTER_ITEM_BYTES = 256,
};

/* A filter's values: one text or an array of them, each of which is a list if there are
 * `separators`. The caller frees them either way. */
bool field_read_items(const json_t *request, const char *key, const char *separators,
                      string_vec *items, struct error *error);

/* On one line. json_text_parse() reads it back. */
void field_append_json(struct buf *out, const json_t *value);
