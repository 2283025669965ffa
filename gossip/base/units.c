/* Amounts are read as exact decimals, never through floating point, so that 1.1s is 1,100 ms and
 * no locale has a say. */
#include "gossip/base/units.h"

#include "gossip/base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum {
    SECOND_MS = 1000,
    MINUTE_MS = 60 * SECOND_MS,
    HOUR_MS = 60 * MINUTE_MS,
    DAY_MS = 24 * HOUR_MS,
    MIB = 1 << 20,
    MAX_QUOTED_BYTES = 64,
};

/* Far beyond any real amount, and far enough below 2^64 that sums cannot wrap. */
#define TOO_MUCH (1ULL << 60)
/* Later digits are dropped. */
#define FINEST_FRACTION 1000000U

struct unit {
    const char *names; /* each followed by a space */
    uint64_t factor;
};

/* Largest first. */
static const struct unit time_units[] = {
    {"w week weeks ", 7ULL * DAY_MS},          {"d day days ", DAY_MS},
    {"h hr hrs hour hours ", HOUR_MS},         {"m min mins minute minutes ", MINUTE_MS},
    {"s sec secs second seconds ", SECOND_MS}, {"ms msec millisecond milliseconds ", 1},
};

static const struct unit size_units[] = {
    {"t tb ti tib ", 1ULL << 40}, {"g gb gi gib ", 1ULL << 30}, {"m mb mi mib ", MIB},
    {"k kb ki kib ", 1ULL << 10}, {"b byte bytes ", 1},
};

struct decimal {
    uint64_t whole;    /* at most TOO_MUCH */
    uint64_t fraction; /* in parts of FINEST_FRACTION */
};

static const char *skip_spaces(const char *at)
{
    for (;;) {
        if (isspace((unsigned char)*at))
            at++;
        else if (strncmp(at, "\xc2\xa0", 2) == 0) /* the no-break space of word processors */
            at += 2;
        else
            return at;
    }
}

static bool read_digits(const char **at, uint64_t *value)
{
    const char *start = *at;
    for (*value = 0; isdigit((unsigned char)**at); (*at)++)
        *value = MIN(*value * 10 + (uint64_t)(**at - '0'), TOO_MUCH);
    return *at > start;
}

static bool read_decimal(const char **at, struct decimal *number)
{
    bool has_digits = read_digits(at, &number->whole);
    number->fraction = 0;
    if (**at != '.')
        return has_digits;
    uint64_t place = FINEST_FRACTION;
    for ((*at)++; isdigit((unsigned char)**at); (*at)++) {
        place /= 10;
        number->fraction += place * (uint64_t)(**at - '0');
        if (**at != '0' && number->fraction == 0)
            number->fraction = 1; /* a tiny amount must not become none */
        has_digits = true;
    }
    return has_digits;
}

static uint64_t scale(struct decimal number, uint64_t factor)
{
    if (number.whole >= TOO_MUCH / factor)
        return TOO_MUCH;
    return number.whole * factor +
           (number.fraction * factor + FINEST_FRACTION - 1) / FINEST_FRACTION;
}

/* The factor of the unit that comes next, or 0. */
static uint64_t read_unit(const char **at, const struct unit *units, size_t count)
{
    size_t size = 0;
    while (isalpha((unsigned char)(*at)[size]))
        size++;
    for (size_t i = 0; i < count; i++) {
        for (const char *name = units[i].names; *name; name += strcspn(name, " ") + 1) {
            if (strncasecmp(name, *at, size) == 0 && name[size] == ' ') {
                *at = skip_spaces(*at + size);
                return units[i].factor;
            }
        }
    }
    return 0;
}

static bool refuse(struct error *error, const char *text, const char *complaint)
{
    char *start = alloc_text(text, strnlen(text, MAX_QUOTED_BYTES));
    struct buf shown = {0};
    text_append_printable(&shown, start);
    error_input(error, "'%s' %s", buf_text(&shown), complaint);
    buf_free(&shown);
    free(start);
    return false;
}

/* [[DAYS-]HOURS:]MINUTES:SECONDS */
static bool read_clock(const char *at, uint64_t *total_ms)
{
    uint64_t days = 0;
    bool has_days = strchr(at, '-');
    if (has_days && !(read_digits(&at, &days) && *at++ == '-'))
        return false;
    uint64_t hours = 0;
    uint64_t minutes;
    if (!read_digits(&at, &minutes) || *at++ != ':')
        return false;
    if (strchr(at, ':')) {
        hours = minutes;
        if (!read_digits(&at, &minutes) || *at++ != ':' || minutes >= 60)
            return false;
    } else if (has_days) {
        return false;
    }
    struct decimal seconds;
    if (!read_decimal(&at, &seconds) || seconds.whole >= 60 || *skip_spaces(at))
        return false;
    *total_ms = scale((struct decimal){days}, DAY_MS) + scale((struct decimal){hours}, HOUR_MS) +
                scale((struct decimal){minutes}, MINUTE_MS) + scale(seconds, SECOND_MS);
    return true;
}

/* A bare number of seconds, or numbers with ever smaller units. */
static bool read_terms(const char *at, uint64_t *total_ms)
{
    uint64_t previous = UINT64_MAX;
    *total_ms = 0;
    do {
        struct decimal number;
        if (!read_decimal(&at, &number))
            return false;
        at = skip_spaces(at);
        bool bare = !*at && previous == UINT64_MAX;
        uint64_t factor = bare ? SECOND_MS : read_unit(&at, time_units, COUNT_OF(time_units));
        if (factor == 0 || factor >= previous)
            return false;
        *total_ms += scale(number, factor);
        previous = factor;
    } while (*at);
    return true;
}

bool units_parse_duration(const char *text, int64_t *duration_ms, struct error *error)
{
    const char *at = skip_spaces(text);
    uint64_t total_ms;
    if (!(strchr(at, ':') ? read_clock(at, &total_ms) : read_terms(at, &total_ms)))
        return refuse(
            error, text,
            "is not a duration: write one like 90, 90s, 500ms, 5m, 1h30m, 2d or 01:30:00");
    if (total_ms >= TOO_MUCH)
        return refuse(error, text, "is too long a duration");
    *duration_ms = (int64_t)total_ms;
    return true;
}

bool units_parse_size(const char *text, uint32_t *size_mib, struct error *error)
{
    const char *at = skip_spaces(text);
    struct decimal number;
    uint64_t factor = 0;
    if (read_decimal(&at, &number)) {
        at = skip_spaces(at);
        factor = *at ? read_unit(&at, size_units, COUNT_OF(size_units)) : MIB;
    }
    if (factor == 0 || *at)
        return refuse(error, text,
                      "is not a size: write one like 4096 (MiB), 512M, 4G, 4GB or 1.5GiB");
    uint64_t total_mib = (scale(number, factor) + MIB - 1) / MIB;
    if (total_mib > UINT32_MAX)
        return refuse(error, text, "is too large a size (a number without a unit counts MiB)");
    *size_mib = (uint32_t)total_mib;
    return true;
}

bool units_parse_integer(const char *text, int64_t least, int64_t most, int64_t *value,
                         struct error *error)
{
    const char *at = skip_spaces(text);
    bool negative = *at == '-';
    if (*at == '-' || *at == '+')
        at++;
    struct decimal number;
    if (read_decimal(&at, &number) && !number.fraction && number.whole < TOO_MUCH &&
        !*skip_spaces(at)) {
        int64_t result = negative ? -(int64_t)number.whole : (int64_t)number.whole;
        if (result >= least && result <= most) {
            *value = result;
            return true;
        }
    }
    char complaint[96];
    snprintf(complaint, sizeof(complaint), "is not a whole number from %" PRId64 " to %" PRId64,
             least, most);
    return refuse(error, text, complaint);
}

static struct units_text take_text(struct buf *text)
{
    struct units_text result;
    snprintf(result.text, sizeof(result.text), "%s", buf_text(text));
    buf_free(text);
    return result;
}

static void append_thousandths(struct buf *out, uint64_t thousandths, char unit)
{
    buf_printf(out, "%" PRIu64 ".%03" PRIu64, thousandths / 1000, thousandths % 1000);
    while (out->data[out->size - 1] == '0')
        buf_truncate(out, out->size - 1);
    if (out->data[out->size - 1] == '.')
        buf_truncate(out, out->size - 1);
    buf_append(out, &unit, 1);
}

struct units_text units_format_duration(int64_t duration_ms)
{
    struct buf text = {0};
    uint64_t left_ms = (uint64_t)MAX(duration_ms, 0);
    if (left_ms > 0 && left_ms < SECOND_MS) {
        buf_printf(&text, "%" PRIu64 "ms", left_ms);
        return take_text(&text);
    }
    for (const struct unit *unit = &time_units[1]; unit->factor > SECOND_MS; unit++) {
        if (left_ms >= unit->factor)
            buf_printf(&text, "%" PRIu64 "%c", left_ms / unit->factor, unit->names[0]);
        left_ms %= unit->factor;
    }
    if (left_ms > 0 || text.size == 0)
        append_thousandths(&text, left_ms, 's');
    return take_text(&text);
}

struct units_text units_format_size(uint64_t size_mib)
{
    struct buf text = {0};
    /* Quarters of a unit have short exact decimals. */
    if (size_mib >= MIB && size_mib % (MIB / 4) == 0)
        append_thousandths(&text, size_mib / (MIB / 4) * 250, 'T');
    else if (size_mib >= 1024 && size_mib % 256 == 0)
        append_thousandths(&text, size_mib / 256 * 250, 'G');
    else
        buf_printf(&text, "%" PRIu64 "M", size_mib);
    return take_text(&text);
}
