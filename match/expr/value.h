/* The values of the constraint language. A value borrows its text and its items. */
#pragma once

#include "gossip/base/buf.h"

enum {
    MAX_STRING_BYTES = 64 << 10,
    MAX_LIST_ITEMS = 16384,
};

/* The numbers are part of the wire format. */
enum value_kind {
    VALUE_UNDEFINED,
    VALUE_ERROR,
    VALUE_BOOLEAN,
    VALUE_INTEGER,
    VALUE_REAL,
    VALUE_STRING,
    VALUE_LIST,
};

struct value {
    enum value_kind kind : 8;
    bool is_version : 1; /* only in an expression, never in an attribute: see version.h */
    uint32_t size;       /* the bytes of `text`, or the number of `items` */
    /* Terminated. A string, or how a number was typed (12.10, 16G), or NULL. */
    const char *text;
    union {
        bool boolean;
        int64_t integer;
        double real; /* finite in an attribute */
        const struct value *items;
    };
};

#define UNDEFINED_VALUE ((struct value){.kind = VALUE_UNDEFINED})
#define ERROR_VALUE ((struct value){.kind = VALUE_ERROR})

static inline struct value value_boolean(bool boolean)
{
    return (struct value){.kind = VALUE_BOOLEAN, .boolean = boolean};
}

static inline struct value value_integer(int64_t integer)
{
    return (struct value){.kind = VALUE_INTEGER, .integer = integer};
}

static inline struct value value_real(double real)
{
    return (struct value){.kind = VALUE_REAL, .real = real};
}

static inline struct value value_string(const char *text, size_t size)
{
    return (struct value){.kind = VALUE_STRING, .size = (uint32_t)size, .text = text};
}

static inline struct value value_list(const struct value *items, size_t count)
{
    return (struct value){.kind = VALUE_LIST, .size = (uint32_t)count, .items = items};
}

/* Booleans count, as 0 and 1. */
static inline bool value_is_numeric(struct value value)
{
    return value.kind == VALUE_BOOLEAN || value.kind == VALUE_INTEGER || value.kind == VALUE_REAL;
}

/* 0 unless it is numeric. */
static inline double value_as_real(struct value value)
{
    if (value.kind == VALUE_REAL)
        return value.real;
    if (value.kind == VALUE_INTEGER)
        return (double)value.integer;
    return value.kind == VALUE_BOOLEAN && value.boolean;
}

/* Only true, or a number other than zero. */
static inline bool value_matches(struct value value)
{
    return value_as_real(value) != 0;
}

enum {
    NUMBER_TEXT_BYTES = 32
};

/* The shortest text that reads back as the same finite number, whatever its spelling was. */
void value_format_number(struct value number, char text[NUMBER_TEXT_BYTES]);
/* Appends a literal that reads back as the same value, and is safe to show on a terminal. */
void value_print(struct buf *out, const struct value *value);
