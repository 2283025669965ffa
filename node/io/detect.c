#include "node/io/detect.h"

#include "gossip/base/hash.h"
#include "gossip/base/text.h"
#include "gossip/base/vec.h"
#include "node/io/file.h"

#include <limits.h>
#include <sched.h>
#include <sys/utsname.h>
#include <unistd.h>
#include <uv.h>

enum {
    MAX_SYSTEM_FILE_BYTES = 16 << 10, /* of /proc/cpuinfo, the first processor is enough */
    MAX_AFFINITY_CPUS = 16384,
};

char *detect_host_name(void)
{
    char name[HOST_NAME_MAX + 1] = "";
    gethostname(name, sizeof(name) - 1);
    return alloc_string(name[0] ? name : "localhost");
}

static char *trim(char *text)
{
    static const char padding[] = " \t\r\"'";
    text += strspn(text, padding);
    size_t size = strlen(text);
    while (size > 0 && strchr(padding, text[size - 1]))
        text[--size] = '\0';
    return text;
}

/* Takes the next line that has a name, the separator and a value. */
static bool next_field(char **text, const char *separator, char **name, char **value)
{
    while (*text) {
        char *line = strsep(text, "\n");
        *name = trim(strsep(&line, separator));
        if (!line)
            continue;
        *value = trim(line);
        if (**value && text_is_utf8(slice_of_string(*value)))
            return true;
    }
    return false;
}

void detect_from_os_release(struct attrs *attrs, char *text)
{
    for (char *name, *value; next_field(&text, "=", &name, &value);) {
        if (strcmp(name, "ID") == 0)
            attrs_set_string(attrs, "distro", value);
        else if (strcmp(name, "VERSION_ID") == 0)
            attrs_set_typed(attrs, "os_version", value, NULL);
    }
}

static void set_words(struct attrs *attrs, const char *name, char *text)
{
    VEC(const char *) words = {0};
    for (const char *word; (word = strsep(&text, " \t"));)
        if (*word)
            vec_push(&words, word);
    attrs_set_strings(attrs, name, words.items, words.count);
    vec_free(&words);
}

void detect_from_cpuinfo(struct attrs *attrs, char *text)
{
    for (char *name, *value; next_field(&text, ":", &name, &value);) {
        /* x86's names, then POWER's and ARM's. */
        bool model = strcmp(name, "model name") == 0 || strcmp(name, "cpu") == 0;
        bool flags = strcmp(name, "flags") == 0 || strcmp(name, "Features") == 0;
        if (model && !attrs_get(attrs, "cpu_model"))
            attrs_set_string(attrs, "cpu_model", value);
        else if (flags && !attrs_get(attrs, "cpu_flags"))
            set_words(attrs, "cpu_flags", value);
    }
}

static bool read_into(struct attrs *attrs, const char *path, void (*parse)(struct attrs *, char *))
{
    struct buf text = {0};
    bool found = file_read(path, MAX_SYSTEM_FILE_BYTES, &text);
    if (found)
        parse(attrs, (char *)text.data);
    buf_free(&text);
    return found;
}

static int64_t usable_cpus(void)
{
    cpu_set_t sets[MAX_AFFINITY_CPUS / CPU_SETSIZE];
    if (sched_getaffinity(0, sizeof(sets), sets) == 0)
        return CPU_COUNT_S(sizeof(sets), sets);
    long online = sysconf(_SC_NPROCESSORS_ONLN);
    return MAX(online, 1);
}

static int64_t usable_memory_mib(void)
{
    uint64_t total = uv_get_total_memory();
    uint64_t limit = uv_get_constrained_memory();
    return (int64_t)((limit > 0 ? MIN(limit, total) : total) >> 20);
}

void detect_machine(struct attrs *attrs)
{
    attrs_set_string(attrs, "os", "linux");
    if (!read_into(attrs, "/etc/os-release", detect_from_os_release))
        read_into(attrs, "/usr/lib/os-release", detect_from_os_release);
    struct utsname system;
    if (uname(&system) == 0)
        attrs_set_string(attrs, "arch", system.machine);
    attrs_set_integer(attrs, "cpus", usable_cpus());
    attrs_set_integer(attrs, "memory", usable_memory_mib());
    read_into(attrs, "/proc/cpuinfo", detect_from_cpuinfo);
}

double detect_load(void)
{
    double load = 0;
    return getloadavg(&load, 1) == 1 ? load : 0;
}

uint64_t detect_boot(void)
{
    struct buf id = {0};
    file_read("/proc/sys/kernel/random/boot_id", MAX_SYSTEM_FILE_BYTES, &id);
    uint64_t boot = id.size ? key_of_bytes(buf_slice(&id)).low : 0;
    buf_free(&id);
    return boot;
}
