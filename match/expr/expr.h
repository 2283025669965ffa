/* The constraint language: see docs/constraints.md. */
#pragma once

#include "gossip/base/buf.h"
#include "gossip/base/error.h"
#include "gossip/wire/codec.h"

/* Named values, with names in any letter case. */
struct attrs;

struct attrs *attrs_create(void);
void attrs_destroy(struct attrs *attrs);
/* Each adds or replaces. */
void attrs_set_integer(struct attrs *attrs, const char *name, int64_t value);
void attrs_set_string(struct attrs *attrs, const char *name, const char *value);
void attrs_set_strings(struct attrs *attrs, const char *name, const char *const *values,
                       size_t count);
/* A number, boolean or [list] if the text reads as one, and otherwise a string. */
bool attrs_set_typed(struct attrs *attrs, const char *name, const char *text, struct error *error);
/* The same, from NAME=VALUE. */
bool attrs_assign(struct attrs *attrs, const char *assignment, struct error *error);

struct expr;

/* Also reads NAME=VALUE[,VALUE...]. An error shows the text with a caret under the place. */
struct expr *expr_compile(const char *text, struct error *error);
void expr_destroy(struct expr *expr);
/* Evaluates it, and appends the value as a literal. Either set may be NULL. */
void expr_print_value(const struct expr *expr, const struct attrs *machine, const struct attrs *job,
                      struct buf *out);
