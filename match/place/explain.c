/* A survey in words. When no machine meets the requirements, the clause to blame is the first that
 * none meets, or else the one that rules out the last machine left. */
#include "gossip/base/text.h"
#include "gossip/base/units.h"
#include "match/place/survey_private.h"

enum {
    MAX_QUOTED_BYTES = 200,
    MAX_VALUE_BYTES = 60,
    MAX_VALUES_SHOWN = 3,
    MAX_COUNTS_SHOWN = 6,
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

static void append_quoted(struct buf *out, const char *text)
{
    buf_append_string(out, "`");
    append_cut(out, text, strlen(text), MAX_QUOTED_BYTES);
    buf_append_string(out, "`");
}

static struct clause span_of(const struct check *check)
{
    if (check->clause == WHOLE_REQUIREMENT)
        return (struct clause){0, (uint32_t)strlen(check->requirement->text)};
    return expr_clause(check->requirement->expr, check->clause);
}

static bool span_holds(struct clause span, const struct reference *read)
{
    return read->offset >= span.offset && read->offset - span.offset < span.size;
}

static bool is_in_mib(const struct check *check)
{
    return check->kind == CHECK_MEMORY || check->kind == CHECK_DISK;
}

char *check_text(const struct check *check)
{
    struct buf text = {0};
    if (check->kind == CHECK_REQUIREMENT) {
        struct clause span = span_of(check);
        append_cut(&text, check->requirement->text + span.offset, span.size, MAX_QUOTED_BYTES);
    } else if (check->kind == CHECK_RESOURCE) {
        buf_printf(&text, "--resource %s=%u", check->name, check->needed);
    } else if (is_in_mib(check)) {
        buf_printf(&text, "--%s %s", check->name, units_format_size(check->needed).text);
    } else if (check_is_amount(check)) {
        buf_printf(&text, "--%s %u", check->name, check->needed);
    } else if (check->kind == CHECK_REVISION) {
        buf_append_string(&text, "the agent's version");
    } else {
        buf_printf(&text, "the machine's %s", check->kind == CHECK_USER ? "user" : "--accept");
    }
    return buf_take_text(&text);
}

char *check_queue(const struct inquiry *inquiry, const struct check *check)
{
    const struct survey_request *request = inquiry->request;
    if (check->kind != CHECK_REQUIREMENT || !check->requirement->of_queue || !request->queue_of)
        return NULL;
    const char *queue = request->queue_of(request->context, check->requirement->text);
    return queue ? alloc_string(queue) : NULL;
}

static void append_value(struct buf *out, const struct reference *read, const struct scope *scope)
{
    const struct value *value = read->of_job ? NULL : attrs_get(scope->machine, read->name);
    if (!value && reference_is_load(read))
        value = scope->load;
    const struct value *job_value = attrs_get(scope->job, read->name);
    bool of_job = read->of_job || (!value && scope->falls_back && job_value);
    value = of_job ? job_value : value;
    buf_printf(out, "%s%.*s ", of_job ? "job." : "", MAX_ATTR_NAME_BYTES, read->name);
    struct buf literal = {0};
    if (value)
        value_print(&literal, value);
    buf_append_string(out, value ? "= " : "is undefined");
    append_cut(out, buf_text(&literal), literal.size, MAX_VALUE_BYTES);
    buf_free(&literal);
}

/* Of the first few attributes that this part of the expression reads. */
static void append_values(struct buf *out, const struct expr *expr, struct clause span,
                          const struct scope *scope)
{
    const struct reference *shown[MAX_VALUES_SHOWN];
    size_t count = 0;
    for (size_t i = 0; expr && i < expr_reference_count(expr) && count < MAX_VALUES_SHOWN; i++) {
        const struct reference *read = expr_reference(expr, i);
        bool is_new = span_holds(span, read);
        for (size_t j = 0; j < count; j++)
            is_new &= shown[j]->name_hash != read->name_hash || shown[j]->of_job != read->of_job;
        if (!is_new)
            continue;
        buf_append_string(out, out->size ? ", " : "");
        append_value(out, read, scope);
        shown[count++] = read;
    }
}

char *check_value_on(const struct inquiry *inquiry, const struct check *check,
                     const struct judged_machine *judged)
{
    const struct machine *machine = judged->machine;
    struct value load = load_value(judged->load_centi);
    struct buf text = {0};
    if (check->kind == CHECK_REQUIREMENT) {
        append_values(&text, check->requirement->expr, span_of(check),
                      &(struct scope){machine->attrs, inquiry->class->job, &load});
    } else if (check->kind == CHECK_USER) {
        buf_append_string(&text, "it serves only ");
        append_cut(&text, machine->only_user, strlen(machine->only_user), MAX_VALUE_BYTES);
    } else if (check->kind == CHECK_ACCEPT) {
        buf_append_string(&text, "it accepts only ");
        append_quoted(&text, machine->accept);
        buf_append_string(&text,
                          machine->compiled_accept ? "" : ", which this version cannot read");
        append_values(&text, machine->compiled_accept, (struct clause){0, UINT32_MAX},
                      &(struct scope){machine->attrs, inquiry->class->watched, &load, true});
    } else if (check->kind == CHECK_REVISION) {
        buf_append_string(&text, "it needs an upgrade");
    } else if (is_in_mib(check)) {
        buf_printf(&text, "%s = %s", check->name,
                   units_format_size(check_amount_in(check, &machine->capacity)).text);
    } else {
        buf_printf(&text, "%s = %u", check->name, check_amount_in(check, &machine->capacity));
    }
    return buf_take_text(&text);
}

/* Most machines have the same names, and comparing spellings costs more than `seen` does. */
static void offer_names(struct spelling *spelling, const struct attrs *attrs, struct map *seen)
{
    for (size_t i = 0; i < attrs_count(attrs); i++) {
        const char *name = attrs_at(attrs, i)->name;
        struct key key = key_of(attr_name_hash(name));
        if (!map_get(seen, key))
            spelling_offer(spelling, name);
        map_put(seen, key, spelling);
    }
}

static bool is_known(const struct inquiry *inquiry, const struct reference *read)
{
    if (read->of_job)
        return attrs_get(inquiry->class->job, read->name);
    for (size_t i = 0; i < inquiry->request->count; i++)
        if (attrs_find(inquiry->request->machines[i].machine->attrs, read->name, read->name_hash))
            return true;
    return reference_is_load(read);
}

static void append_unknown(const struct inquiry *inquiry, const struct reference *read,
                           bool may_be_text, struct buf *out)
{
    struct spelling spelling = {.word = read->name};
    struct map seen = {0};
    if (read->of_job) {
        offer_names(&spelling, inquiry->class->job, &seen);
    } else {
        spelling_offer(&spelling, "load");
        for (size_t i = 0; i < inquiry->request->count; i++)
            offer_names(&spelling, inquiry->request->machines[i].machine->attrs, &seen);
    }
    map_free(&seen);
    buf_printf(out, ": %s attribute '%.*s'", read->of_job ? "the job has no" : "no machine has an",
               MAX_ATTR_NAME_BYTES, read->name);
    if (spelling.best)
        buf_printf(out, " (did you mean '%s'?)", spelling.best);
    else if (may_be_text && !read->of_job)
        buf_append_string(out, " (if it is text, put it in quotes)");
}

static void append_hint(const struct inquiry *inquiry, const struct check *check, struct buf *out)
{
    const struct expr *expr = check->requirement->expr;
    bool follows_attribute = false;
    for (size_t i = 0; i < expr_reference_count(expr); i++) {
        const struct reference *read = expr_reference(expr, i);
        if (!span_holds(span_of(check), read))
            continue;
        if (!is_known(inquiry, read)) {
            append_unknown(inquiry, read, follows_attribute, out);
            return;
        }
        follows_attribute |= !read->of_job;
    }
    if (check->gives_error)
        buf_append_string(out, ": it gives an error, so check its types and patterns");
}

static void append_clause(struct buf *out, const struct surveyed_clause *clause, bool with_queue)
{
    buf_printf(out, clause->of_machine ? "%s" : "`%s`", clause->text);
    if (with_queue && clause->queue)
        buf_printf(out, " (added by queue %s)", clause->queue);
}

/* Returns the index of the clause that it blames, or SIZE_MAX. */
static size_t explain_requirements(const struct inquiry *inquiry, const struct survey *survey,
                                   struct buf *out)
{
    buf_append_string(out, "no machine matches ");
    for (size_t i = 0; i < inquiry->requirement_checks; i++) {
        if (inquiry->checks.items[i].rules_out < survey->machines)
            continue;
        append_clause(out, &survey->clauses.items[i], true);
        append_hint(inquiry, &inquiry->checks.items[i], out);
        return i;
    }
    size_t left = survey->machines;
    for (size_t i = 0; i < inquiry->requirement_checks; i++) {
        left -= inquiry->checks.items[i].rules_out_first;
        if (left > 0)
            continue;
        append_clause(out, &survey->clauses.items[i], true);
        buf_append_string(out, " together with the requirements before it");
        return i;
    }
    buf_append_string(out, "the requirements: they take too many steps to evaluate");
    return SIZE_MAX;
}

static bool explain_broken(const constraint_vec *constraints, struct buf *out)
{
    vec_each (constraint, constraints) {
        if (constraint->expr)
            continue;
        buf_append_string(out, "this version cannot read ");
        append_quoted(out, constraint->text);
        buf_append_string(out, ": upgrade the agent");
        return true;
    }
    return false;
}

static void append_need(struct buf *out, const struct check *check)
{
    if (is_in_mib(check))
        buf_printf(out, "%u MiB of %s", check->needed, check->name);
    else if (check->kind == CHECK_RESOURCE)
        buf_printf(out, "%u of the resource %s", check->needed, check->name);
    else
        buf_printf(out, "%u %.3s%s", check->needed, check->name, check->needed == 1 ? "" : "s");
}

static void explain_size(const struct inquiry *inquiry, struct buf *out)
{
    buf_append_string(out, "a task needs ");
    vec_each (check, &inquiry->checks) {
        if (!check_is_amount(check) || check->needed <= check->largest)
            continue;
        append_need(out, check);
        if (check->largest == 0)
            buf_append_string(out, ", and no matching machine has any");
        else
            buf_printf(out, ", and the largest matching machine has %u", check->largest);
        return;
    }
    size_t named = 0;
    vec_each (check, &inquiry->checks) {
        if (!check_is_amount(check) || check->rules_out == 0)
            continue;
        buf_append_string(out, named++ ? " and " : "");
        append_need(out, check);
    }
    buf_printf(out, ", and no matching machine has %s", named == 2 ? "both" : "them all");
}

static void append_counts(const struct survey *survey, size_t blamed, struct buf *out)
{
    size_t shown = 0;
    buf_printf(out, "; of %zu machine%s", survey->machines, survey->machines == 1 ? "" : "s");
    for (size_t i = 0; i < survey->clauses.count; i++) {
        const struct surveyed_clause *clause = &survey->clauses.items[i];
        if (clause->rules_out == 0 || shown++ >= MAX_COUNTS_SHOWN)
            continue;
        buf_append_string(out, ", ");
        if (i == blamed && shown == 1)
            buf_append_string(out, "that clause");
        else
            append_clause(out, clause, i != blamed);
        buf_printf(out, " rules out %zu", clause->rules_out);
    }
    if (shown > MAX_COUNTS_SHOWN)
        buf_printf(out, ", and %zu more rule out some", shown - MAX_COUNTS_SHOWN);
}

static void append_miss(const struct survey *survey, size_t blamed, struct buf *out)
{
    const struct nearest_miss *miss = &survey->miss;
    buf_printf(out, "; the nearest miss is %s", miss->machine);
    if (miss->clause != blamed || miss->clauses_failed > 1) {
        buf_append_string(out, ", which fails ");
        append_clause(out, &survey->clauses.items[miss->clause], false);
    }
    if (*miss->value)
        buf_printf(out, " (%s)", miss->value);
    if (miss->clauses_failed > 1)
        buf_printf(out, " and %zu more", miss->clauses_failed - 1);
}

void explain_none(const struct inquiry *inquiry, const struct survey *survey, struct buf *out)
{
    const struct rules *rules = inquiry->class->rules;
    size_t blamed = SIZE_MAX;
    if (survey->machines == 0) {
        buf_append_string(out, "no machine is available");
    } else if (explain_broken(&rules->require, out) || explain_broken(&rules->prefer, out)) {
        return;
    } else if (survey->nearest == VERDICT_OUTDATED) {
        buf_append_string(out, "the machines that match run an older Shoal than the job needs");
        return;
    } else if (survey->nearest == VERDICT_REFUSED) {
        buf_append_string(out, "the machines that match do not accept it: change the job, or their "
                               "agents' --accept");
    } else if (survey->nearest == VERDICT_OTHER_USER) {
        buf_append_string(out, "the machines that match do not serve the user '");
        text_append_printable(out, inquiry->class->owner);
        buf_append_string(out, "': run an agent as that user, or as root");
    } else if (survey->nearest == VERDICT_TOO_SMALL) {
        explain_size(inquiry, out);
    } else {
        blamed = explain_requirements(inquiry, survey, out);
    }
    if (survey->miss.machine) {
        append_counts(survey, blamed, out);
        append_miss(survey, blamed, out);
    }
}
