/* The machine's side of a match: --accept and --favor. They see of a class only the job attributes
 * that are watched, which its key covers, so they cannot tell its jobs apart. */
#include "match/place/class_private.h"

#include "gossip/base/bisect.h"

#include <strings.h>

/* Where the name is, or else where it belongs. */
static size_t find_watched(const string_vec *watched, const char *name, bool *found)
{
    size_t at;
    bisect(at, watched->count, strcasecmp(watched->items[at], name) < 0);
    *found = at < watched->count && strcasecmp(watched->items[at], name) == 0;
    return at;
}

/* Whether this place in the machine's own expression reads the job. */
static bool machine_reads_job(const struct machine *machine, const struct reference *read)
{
    return read->of_job ||
           (!reference_is_load(read) && !attrs_find(machine->attrs, read->name, read->name_hash));
}

static void watch_reads(string_vec *watched, const struct machine *machine, const struct expr *expr)
{
    for (size_t i = 0; expr && i < expr_reference_count(expr); i++) {
        const struct reference *read = expr_reference(expr, i);
        bool found;
        size_t index = find_watched(watched, read->name, &found);
        if (!found && machine_reads_job(machine, read))
            vec_insert(watched, index, alloc_string(read->name));
    }
}

bool class_watch(string_vec *watched, const struct machine *machine)
{
    size_t before = watched->count;
    watch_reads(watched, machine, machine->compiled_accept);
    watch_reads(watched, machine, machine->compiled_favor);
    return watched->count > before;
}

struct attrs *attrs_watched(const struct attrs *job, const string_vec *watched)
{
    struct attrs *shown = NULL;
    for (size_t i = 0; watched && i < attrs_count(job); i++) {
        const struct attr *attr = attrs_at(job, i);
        bool found;
        find_watched(watched, attr->name, &found);
        if (!found)
            continue;
        shown = shown ? shown : attrs_create();
        attrs_set(shown, attr->name, &attr->value);
    }
    return shown;
}

bool machine_accepts(const struct machine *machine, const struct class_body *class,
                     uint16_t load_centi)
{
    if (!machine->compiled_accept)
        return !machine->accept;
    struct value load = load_value(load_centi);
    return expr_matches(machine->compiled_accept,
                        &(struct scope){machine->attrs, class->watched, &load, true});
}

double class_favor(const struct job_class *class, const struct machine *machine,
                   uint16_t load_centi)
{
    if (!machine->compiled_favor)
        return 0;
    struct value load = load_value(load_centi);
    return expr_score(machine->compiled_favor,
                      &(struct scope){machine->attrs, class_body(class)->watched, &load, true});
}
