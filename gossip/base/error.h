/* The one error convention: a function that can fail returns false or NULL, and describes the
 * failure in a `struct error` that its caller supplies. */
#pragma once

#include "gossip/base/alloc.h"

/* The values are the command line's exit statuses. */
enum error_kind {
    ERROR_FAILED = 1, /* the request was sound, but failed or was refused */
    ERROR_INPUT = 2,  /* bad usage or input */
};

/* What a program may need to tell apart without reading the text. */
enum error_cause {
    CAUSE_OTHER,
    CAUSE_FORBIDDEN, /* the caller lacks the right */
    CAUSE_MISSING,   /* something that the request names does not exist */
};

struct error {
    enum error_kind kind;
    enum error_cause cause;
    char text[1024]; /* the cause, the place and the remedy; cut if longer */
};

/* These return false, for `return error_input(...)`. `error` may be NULL. */
PRINTF_LIKE(2) bool error_failed(struct error *error, const char *format, ...);
PRINTF_LIKE(2) bool error_input(struct error *error, const char *format, ...);
/* Its text begins with "permission denied: ". */
PRINTF_LIKE(2) bool error_forbidden(struct error *error, const char *format, ...);
PRINTF_LIKE(3)
bool error_missing(struct error *error, enum error_kind kind, const char *format, ...);
/* Puts "PLACE: " before the text. */
PRINTF_LIKE(2) bool error_prefix(struct error *error, const char *format, ...);
