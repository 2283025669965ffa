/* The files are those of the kernel's Documentation/admin-guide/cgroup-v2.rst. One that is missing,
 * empty or says "max" sets no limit. */
#include "node/cgroup_limits.h"

#include "gossip/base/alloc.h"
#include "gossip/base/units.h"
#include "node/runner/cgroup.h"

#include <string.h>

#define UNLIMITED INT64_MAX

/* Takes the next word, which ends at one of the separators. -1 unless it is a number. */
static int64_t take_number(char **text, const char *separators)
{
    const char *word = strsep(text, separators);
    int64_t number;
    return word && units_parse_integer(word, 0, INT64_MAX, &number, NULL) ? number : -1;
}

/* "BYTES" */
static int64_t mib_of_bytes(char *text)
{
    int64_t bytes = take_number(&text, "\n");
    return bytes < 0 ? UNLIMITED : bytes >> 20;
}

/* "QUOTA PERIOD". A part of a cpu is not offered, unless it is all that there is. */
static int64_t cpus_of_bandwidth(char *text)
{
    int64_t quota = take_number(&text, " ");
    int64_t period = take_number(&text, "\n");
    return quota < 0 || period <= 0 ? UNLIMITED : MAX(quota / period, 1);
}

/* "0-4,6,8-10" */
static int64_t cpus_of_list(char *text)
{
    int64_t count = 0;
    for (char *range; (range = strsep(&text, ",\n")) && *range;) {
        int64_t first = take_number(&range, "-");
        int64_t last = range ? take_number(&range, "") : first;
        if (first < 0 || last < first || last > INT32_MAX)
            return UNLIMITED;
        count += last - first + 1;
    }
    return count > 0 ? count : UNLIMITED;
}

static const struct limit {
    const char *file;
    const char *attribute;
    int64_t (*parse)(char *text);
} limits[] = {
    {"memory.max", "memory", mib_of_bytes},
    {"memory.high", "memory", mib_of_bytes},
    {"cpu.max", "cpus", cpus_of_bandwidth},
    {"cpuset.cpus.effective", "cpus", cpus_of_list},
};

static void apply_one(const char *folder, const struct limit *limit, struct attrs *attrs)
{
    char *text = cgroup_read(folder, limit->file);
    int64_t most = limit->parse(text);
    free(text);
    const struct value *offered = attrs_get(attrs, limit->attribute);
    if (offered && most < offered->integer)
        attrs_set_integer(attrs, limit->attribute, most);
}

void cgroup_limits_apply(const char *folder, struct attrs *attrs)
{
    char *path = alloc_string(folder);
    for (char *slash; (slash = strrchr(path, '/')); *slash = '\0')
        for (size_t i = 0; i < COUNT_OF(limits); i++)
            apply_one(path, &limits[i], attrs);
    free(path);
}
