/* Why no machine takes a class. Requirements are cut into clauses at their outermost &&. The one to
 * blame is the first that no machine meets, or else the one that rules out the last machine left.
 */
#include "gossip/base/text.h"
#include "match/place/class_private.h"

#include <strings.h>

enum {
    MAX_QUOTED_BYTES = 200,
    MAX_EXAMPLE_BYTES = 60,
};

struct inquiry {
    const struct class_body *class;
    const struct judged_machine *machines;
    size_t count;
    struct buf *out;
};

struct suspect {
    const struct constraint *requirement;
    size_t clause;
};

static void append_cut(struct buf *out, const char *text, size_t size, size_t most)
{
    size_t kept = MIN(size, most);
    while (kept > 0 && kept < size && ((unsigned char)text[kept] & 0xc0) == 0x80)
        kept--;
    char *part = alloc_text(text, kept);
    for (char *at = part; (at = strpbrk(at, "\t\r\n"));)
        *at = ' ';
    text_append_printable(out, part);
    buf_append_string(out, kept < size ? "..." : "");
    free(part);
}

static void append_quoted(struct buf *out, const char *text, size_t size)
{
    buf_append_string(out, "`");
    append_cut(out, text, size, MAX_QUOTED_BYTES);
    buf_append_string(out, "`");
}

static struct value truth_on(const struct inquiry *inquiry, struct suspect suspect, size_t machine)
{
    struct value load = load_value(inquiry->machines[machine].load_centi);
    struct scope scope = {inquiry->machines[machine].machine->attrs, inquiry->class->job, &load};
    return expr_clause_truth(suspect.requirement->expr, suspect.clause, &scope);
}

static void offer_names(struct spelling *spelling, const struct attrs *attrs)
{
    for (size_t i = 0; i < attrs_count(attrs); i++)
        spelling_offer(spelling, attrs_at(attrs, i)->name);
}

/* The attribute's value in the job, or on the first machine that has it. */
static const struct value *example_of(const struct inquiry *inquiry, const struct reference *read)
{
    if (read->of_job)
        return attrs_get(inquiry->class->job, read->name);
    for (size_t i = 0; i < inquiry->count; i++) {
        const struct attr *attr =
            attrs_find(inquiry->machines[i].machine->attrs, read->name, read->name_hash);
        if (attr)
            return &attr->value;
    }
    return NULL;
}

static void append_unknown(const struct inquiry *inquiry, const struct reference *read,
                           bool may_be_text)
{
    struct spelling spelling = {.word = read->name};
    if (read->of_job) {
        offer_names(&spelling, inquiry->class->job);
    } else {
        spelling_offer(&spelling, "load");
        for (size_t i = 0; i < inquiry->count; i++)
            offer_names(&spelling, inquiry->machines[i].machine->attrs);
    }
    buf_printf(inquiry->out, ": %s attribute '%.*s'",
               read->of_job ? "the job has no" : "no machine has an", MAX_ATTR_NAME_BYTES,
               read->name);
    if (spelling.best)
        buf_printf(inquiry->out, " (did you mean '%s'?)", spelling.best);
    else if (may_be_text && !read->of_job)
        buf_append_string(inquiry->out, " (if it is text, put it in quotes)");
}

static void append_example(struct buf *out, const char *name, const struct value *value)
{
    struct buf literal = {0};
    value_print(&literal, value);
    buf_printf(out, " (one has %s = ", name);
    append_cut(out, buf_text(&literal), literal.size, MAX_EXAMPLE_BYTES);
    buf_append_string(out, ")");
    buf_free(&literal);
}

static void append_hint(const struct inquiry *inquiry, struct suspect suspect)
{
    const struct expr *expr = suspect.requirement->expr;
    struct clause clause = expr_clause(expr, suspect.clause);
    const struct reference *known = NULL;
    for (size_t i = 0; i < expr_reference_count(expr); i++) {
        const struct reference *read = expr_reference(expr, i);
        if (read->offset < clause.offset || read->offset >= clause.offset + clause.size ||
            reference_is_load(read))
            continue;
        if (!example_of(inquiry, read)) {
            append_unknown(inquiry, read, known != NULL);
            return;
        }
        if (!known && !read->of_job)
            known = read;
    }
    bool any_error = false;
    for (size_t i = 0; i < inquiry->count && !any_error; i++)
        any_error = truth_on(inquiry, suspect, i).kind == VALUE_ERROR;
    if (any_error)
        buf_append_string(inquiry->out, ": it gives an error, so check its types and patterns");
    if (known)
        append_example(inquiry->out, known->name, example_of(inquiry, known));
}

static void append_clause(struct buf *out, struct suspect suspect)
{
    struct clause clause = expr_clause(suspect.requirement->expr, suspect.clause);
    append_quoted(out, suspect.requirement->text + clause.offset, clause.size);
}

/* Rules out the machines that fail the clause, and returns whether any machine at all meets it. */
static bool sift(const struct inquiry *inquiry, struct suspect suspect, bool *ruled_out,
                 size_t *left)
{
    bool met = false;
    for (size_t i = 0; i < inquiry->count; i++) {
        if (ruled_out[i] && met)
            continue;
        bool holds = value_matches(truth_on(inquiry, suspect, i));
        met |= holds;
        *left -= !holds && !ruled_out[i];
        ruled_out[i] |= !holds;
    }
    return met;
}

static void explain_requirements(const struct inquiry *inquiry)
{
    bool *ruled_out = alloc_zeroed(inquiry->count, sizeof(bool));
    size_t left = inquiry->count;
    struct suspect unmet = {0};
    struct suspect last_straw = {0};
    vec_each (requirement, &inquiry->class->rules->require) {
        for (size_t i = 0; i < expr_clause_count(requirement->expr) && !unmet.requirement; i++) {
            struct suspect suspect = {requirement, i};
            if (!sift(inquiry, suspect, ruled_out, &left))
                unmet = suspect;
            if (left == 0 && !last_straw.requirement)
                last_straw = suspect;
        }
    }
    free(ruled_out);
    buf_append_string(inquiry->out, "no machine matches ");
    if (unmet.requirement) {
        append_clause(inquiry->out, unmet);
        append_hint(inquiry, unmet);
    } else if (last_straw.requirement) {
        append_clause(inquiry->out, last_straw);
        buf_append_string(inquiry->out, " together with the requirements before it");
    } else {
        buf_append_string(inquiry->out, "the requirements: they take too many steps to evaluate");
    }
}

static bool explain_broken(const constraint_vec *constraints, struct buf *out)
{
    vec_each (constraint, constraints) {
        if (constraint->expr)
            continue;
        buf_append_string(out, "this version cannot read ");
        append_quoted(out, constraint->text, strlen(constraint->text));
        buf_append_string(out, ": upgrade the agent");
        return true;
    }
    return false;
}

static void explain_size(struct resources demand, struct resources largest, struct buf *out)
{
    if (demand.cpus > largest.cpus)
        buf_printf(out, "a task needs %u cpu%s, and the largest matching machine has %u",
                   demand.cpus, demand.cpus == 1 ? "" : "s", largest.cpus);
    else if (demand.memory_mib > largest.memory_mib)
        buf_printf(out, "a task needs %u MiB of memory, and the largest matching machine has %u",
                   demand.memory_mib, largest.memory_mib);
    else
        buf_printf(out,
                   "a task needs %u cpu%s and %u MiB of memory, and no matching machine has both",
                   demand.cpus, demand.cpus == 1 ? "" : "s", demand.memory_mib);
}

enum verdict_kind class_explain(const struct job_class *class,
                                const struct judged_machine *machines, size_t count,
                                struct buf *out)
{
    const struct class_body *body = class_body(class);
    enum verdict_kind nearest = VERDICT_NO_MATCH;
    struct resources largest = {0};
    for (size_t i = 0; i < count; i++) {
        const struct machine *machine = machines[i].machine;
        enum verdict_kind kind = class_judge(class, machine, machines[i].load_centi).kind;
        if (kind == VERDICT_MATCH)
            return kind;
        nearest = MAX(nearest, kind);
        if (kind == VERDICT_TOO_SMALL) {
            largest.cpus = MAX(largest.cpus, machine->capacity.cpus);
            largest.memory_mib = MAX(largest.memory_mib, machine->capacity.memory_mib);
        }
    }
    if (nearest == VERDICT_OTHER_USER) {
        buf_append_string(out, "the machines that match do not serve the user '");
        text_append_printable(out, body->owner);
        buf_append_string(out, "': run an agent as that user, or as root");
    } else if (nearest == VERDICT_TOO_SMALL) {
        explain_size(class->demand, largest, out);
    } else if (count == 0) {
        buf_append_string(out, "no machine is available");
    } else if (!explain_broken(&body->rules->require, out) &&
               !explain_broken(&body->rules->prefer, out)) {
        explain_requirements(&(struct inquiry){body, machines, count, out});
    }
    return nearest;
}
