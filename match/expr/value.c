#include "match/expr/value.h"

#include "gossip/base/text.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

void value_format_number(struct value number, char text[NUMBER_TEXT_BYTES])
{
    if (number.kind == VALUE_INTEGER) {
        snprintf(text, NUMBER_TEXT_BYTES, "%" PRId64, number.integer);
        return;
    }
    for (int digits = DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text, NUMBER_TEXT_BYTES, "%.*g", digits, number.real);
        if (strtod(text, NULL) == number.real)
            break;
    }
    if (!strpbrk(text, ".e"))
        memcpy(text + strlen(text), ".0", sizeof(".0"));
}

static void print_string(struct buf *out, const char *text)
{
    static const char special[] = "\"\\\n\t\r";
    static const char escapes[] = "\"\\ntr";
    bool is_utf8 = text_is_utf8(slice_of_string(text));
    buf_append_string(out, "\"");
    for (const uint8_t *at = (const uint8_t *)text; *at; at++) {
        const char *found = strchr(special, *at);
        if (found) {
            buf_printf(out, "\\%c", escapes[found - special]);
        } else if (at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0) { /* a C1 control */
            buf_printf(out, "\\%03o\\%03o", at[0], at[1]);
            at++;
        } else if (*at < ' ' || *at == 0x7f || (*at > 0x7f && !is_utf8)) {
            buf_printf(out, "\\%03o", *at);
        } else {
            buf_append(out, at, 1);
        }
    }
    buf_append_string(out, "\"");
}

static void print_number(struct buf *out, const struct value *number)
{
    double real = value_as_real(*number);
    if (!isfinite(real)) {
        buf_printf(out, "real(\"%s\")", isnan(real) ? "NaN" : real < 0 ? "-INF" : "INF");
        return;
    }
    char text[NUMBER_TEXT_BYTES];
    value_format_number(*number, text);
    /* 12.10 is shown as it was typed, and 16G as the number that it is. */
    bool as_typed = number->kind == VALUE_REAL && number->text &&
                    strspn(number->text, "0123456789.") == number->size;
    buf_append_string(out, as_typed ? number->text : text);
}

void value_print(struct buf *out, const struct value *value)
{
    switch (value->kind) {
    case VALUE_UNDEFINED:
        buf_append_string(out, "undefined");
        break;
    case VALUE_ERROR:
        buf_append_string(out, "error");
        break;
    case VALUE_BOOLEAN:
        buf_append_string(out, value->boolean ? "true" : "false");
        break;
    case VALUE_INTEGER:
    case VALUE_REAL:
        print_number(out, value);
        break;
    case VALUE_STRING:
        print_string(out, value->text);
        break;
    case VALUE_LIST:
        buf_append_string(out, "{");
        for (uint32_t i = 0; i < value->size; i++) {
            buf_append_string(out, i ? ", " : "");
            value_print(out, &value->items[i]);
        }
        buf_append_string(out, "}");
        break;
    }
}
