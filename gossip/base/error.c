#include "gossip/base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

__attribute__((format(printf, 3, 0))) static void
describe(struct error *error, enum error_kind kind, const char *format, va_list arguments)
{
    if (!error)
        return;
    /* Formatted aside, since an argument may be the old text. */
    struct error fresh = {.kind = kind};
    vsnprintf(fresh.text, sizeof(fresh.text), format, arguments);
    *error = fresh;
}

bool error_failed(struct error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    describe(error, ERROR_FAILED, format, arguments);
    va_end(arguments);
    return false;
}

bool error_input(struct error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    describe(error, ERROR_INPUT, format, arguments);
    va_end(arguments);
    return false;
}

bool error_prefix(struct error *error, const char *format, ...)
{
    if (!error)
        return false;
    struct error place;
    va_list arguments;
    va_start(arguments, format);
    describe(&place, error->kind, format, arguments);
    va_end(arguments);
    error_failed(error, "%s: %s", place.text, error->text);
    error->kind = place.kind;
    return false;
}
