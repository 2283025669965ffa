/* Verdicts come from class_judge(). Only the machines that it turns down are then put through the
 * checks one by one, and of those that the expressions cannot tell apart, only the first. */
#include "match/place/survey_private.h"

/* How a machine fared. */
struct score_card {
    size_t failed;
    size_t first_failed;
    double gap;
};

/* Machines with one outcome key. */
struct machine_kind {
    struct score_card card; /* of the requirements alone */
    VEC(size_t) failed;
};

struct miss {
    const struct judged_machine *judged;
    struct score_card card;
};

static void add_requirements(struct inquiry *inquiry)
{
    const constraint_vec *require = &inquiry->class->rules->require;
    size_t clauses = 0;
    vec_each (requirement, require)
        clauses += requirement->expr ? expr_clause_count(requirement->expr) : 1;
    vec_each (requirement, require) {
        bool splits = requirement->expr && clauses <= MAX_SURVEYED_CLAUSES;
        size_t count = splits ? expr_clause_count(requirement->expr) : 1;
        for (size_t i = 0; i < count; i++)
            vec_push(&inquiry->checks, (struct check){CHECK_REQUIREMENT, requirement,
                                                      splits ? i : WHOLE_REQUIREMENT});
    }
    inquiry->requirement_checks = inquiry->checks.count;
}

uint32_t check_amount_in(const struct check *check, const struct resources *resources)
{
    switch (check->kind) {
    case CHECK_CPUS:
        return resources->cpus;
    case CHECK_MEMORY:
        return resources->memory_mib;
    case CHECK_DISK:
        return resources->disk_mib;
    case CHECK_GPUS:
        return resources->gpus;
    default:
        return resources_amount(resources, resource_kind(check->name));
    }
}

static void add_amount(struct inquiry *inquiry, enum check_kind kind, const char *name)
{
    vec_each (check, &inquiry->checks)
        if (check->kind == kind && resource_kind(check->name) == resource_kind(name))
            return;
    struct check check = {kind, .name = name};
    check.needed = check_amount_in(&check, &inquiry->class->shown.demand);
    if (check.needed > 0)
        vec_push(&inquiry->checks, check);
}

static void add_checks(struct inquiry *inquiry)
{
    add_requirements(inquiry);
    add_amount(inquiry, CHECK_CPUS, "cpus");
    add_amount(inquiry, CHECK_MEMORY, "memory");
    add_amount(inquiry, CHECK_DISK, "disk");
    add_amount(inquiry, CHECK_GPUS, "gpus");
    vec_each (name, &inquiry->class->resources)
        add_amount(inquiry, CHECK_RESOURCE, *name);
    vec_push(&inquiry->checks, (struct check){CHECK_USER});
    vec_push(&inquiry->checks, (struct check){CHECK_ACCEPT});
    vec_push(&inquiry->checks, (struct check){CHECK_REVISION});
}

static void mark(struct score_card *card, size_t check, double gap)
{
    if (card->failed++ == 0)
        card->first_failed = check;
    card->gap += gap;
}

static bool requirement_holds(struct check *check, const struct scope *scope, double *gap)
{
    const struct expr *expr = check->requirement->expr;
    *gap = 1;
    if (check->clause == WHOLE_REQUIREMENT)
        return expr && expr_matches(expr, scope);
    struct value truth = expr_clause_truth(expr, check->clause, scope);
    if (value_matches(truth))
        return true;
    check->gives_error |= truth.kind == VALUE_ERROR;
    *gap = expr_clause_gap(expr, check->clause, scope);
    return false;
}

static struct machine_kind *kind_of(struct inquiry *inquiry, struct map *kinds,
                                    const struct judged_machine *judged)
{
    struct key key = class_outcome_key(inquiry->class, judged->machine, judged->load_centi);
    struct machine_kind *kind = map_get(kinds, key);
    if (kind)
        return kind;
    kind = alloc_one(struct machine_kind);
    map_put(kinds, key, kind);
    struct value load = load_value(judged->load_centi);
    struct scope scope = {judged->machine->attrs, inquiry->class->job, &load};
    for (size_t i = 0; i < inquiry->requirement_checks; i++) {
        double gap;
        if (!requirement_holds(&inquiry->checks.items[i], &scope, &gap)) {
            mark(&kind->card, i, gap);
            vec_push(&kind->failed, i);
        }
    }
    return kind;
}

static bool offer_holds(const struct inquiry *inquiry, const struct check *check,
                        const struct judged_machine *judged, double *gap)
{
    *gap = 0;
    if (check->kind == CHECK_USER)
        return machine_serves(judged->machine, inquiry->class);
    if (check->kind == CHECK_ACCEPT)
        return machine_accepts(judged->machine, inquiry->class, judged->load_centi);
    if (check->kind == CHECK_REVISION)
        return judged->machine->revision >= inquiry->class->revision;
    uint32_t has = check_amount_in(check, &judged->machine->capacity);
    *gap = ((double)check->needed - has) / ((double)check->needed + has + 1);
    return amount_room(has, 0, check->needed) > 0;
}

static struct score_card examine(struct inquiry *inquiry, const struct machine_kind *kind,
                                 const struct judged_machine *judged)
{
    struct check *checks = inquiry->checks.items;
    struct score_card card = kind->card;
    vec_each (index, &kind->failed)
        checks[*index].rules_out++;
    for (size_t i = inquiry->requirement_checks; i < inquiry->checks.count; i++) {
        if (check_is_amount(&checks[i]) && kind->card.failed == 0)
            checks[i].largest =
                MAX(checks[i].largest, check_amount_in(&checks[i], &judged->machine->capacity));
        double gap;
        if (!offer_holds(inquiry, &checks[i], judged, &gap)) {
            mark(&card, i, gap);
            checks[i].rules_out++;
        }
    }
    checks[card.first_failed].rules_out_first += card.failed > 0;
    checks[card.first_failed].rules_out_alone += card.failed == 1;
    return card;
}

/* The name settles a tie, so that every node gives the same answer. */
static bool is_nearer(const struct miss *a, const struct miss *b)
{
    if (a->card.failed != b->card.failed)
        return a->card.failed < b->card.failed;
    if (a->card.gap != b->card.gap)
        return a->card.gap < b->card.gap;
    return strcmp(a->judged->name, b->judged->name) < 0;
}

static struct miss examine_all(struct inquiry *inquiry, struct survey *survey)
{
    const struct survey_request *request = inquiry->request;
    struct map kinds = {0};
    struct miss nearest = {0};
    for (size_t i = 0; i < request->count; i++) {
        const struct judged_machine *judged = &request->machines[i];
        struct verdict verdict = class_judge(request->class, judged->machine, judged->load_centi);
        if (verdict.kind == VERDICT_MATCH) {
            survey->matching++;
            continue;
        }
        survey->nearest = MAX(survey->nearest, verdict.kind);
        struct miss miss = {judged, examine(inquiry, kind_of(inquiry, &kinds, judged), judged)};
        if (miss.card.failed > 0 && (!nearest.judged || is_nearer(&miss, &nearest)))
            nearest = miss;
    }
    map_each (entry, &kinds)
        vec_free(&((struct machine_kind *)entry->value)->failed);
    map_free_values(&kinds);
    return nearest;
}

struct survey class_survey(const struct survey_request *request, struct buf *why_none)
{
    struct inquiry inquiry = {request, class_body(request->class)};
    struct survey survey = {.machines = request->count, .nearest = VERDICT_NO_MATCH};
    add_checks(&inquiry);
    struct miss miss = examine_all(&inquiry, &survey);
    for (size_t i = 0; i < inquiry.checks.count; i++) {
        const struct check *check = &inquiry.checks.items[i];
        if (miss.judged && miss.card.first_failed == i)
            survey.miss =
                (struct nearest_miss){miss.judged->name, survey.clauses.count, miss.card.failed,
                                      check_value_on(&inquiry, check, miss.judged)};
        if (check->kind == CHECK_REQUIREMENT || check->rules_out > 0)
            vec_push(&survey.clauses,
                     (struct surveyed_clause){check_text(check), check_queue(&inquiry, check),
                                              check->rules_out, check->rules_out_alone,
                                              check->kind >= CHECK_USER});
    }
    if (survey.matching > 0)
        survey.nearest = VERDICT_MATCH;
    else if (why_none)
        explain_none(&inquiry, &survey, why_none);
    vec_free(&inquiry.checks);
    return survey;
}

void survey_free(struct survey *survey)
{
    vec_each (clause, &survey->clauses) {
        free(clause->text);
        free(clause->queue);
    }
    vec_free(&survey->clauses);
    free(survey->miss.value);
    *survey = (struct survey){0};
}
