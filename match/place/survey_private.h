/* What survey.c finds out, for explain.c to put into words. */
#pragma once

#include "match/place/class_private.h"
#include "match/place/survey.h"

#define WHOLE_REQUIREMENT SIZE_MAX

enum check_kind {
    CHECK_REQUIREMENT,
    CHECK_CPUS,
    CHECK_MEMORY,
    CHECK_DISK,
    CHECK_GPUS,
    CHECK_RESOURCE,
    CHECK_USER,
    CHECK_ACCEPT,
    CHECK_REVISION,
};

/* One of the things that a machine must pass. */
struct check {
    enum check_kind kind;
    const struct constraint *requirement;
    size_t clause;    /* of the requirement, or WHOLE_REQUIREMENT */
    const char *name; /* of an amount */
    uint32_t needed;

    size_t rules_out;
    size_t rules_out_alone;
    size_t rules_out_first; /* machines that pass the checks before it */
    bool gives_error;
    uint32_t largest; /* amount, among the machines that meet the requirements */
};

struct inquiry {
    const struct survey_request *request;
    const struct class_body *class;
    VEC(struct check) checks; /* those of the requirements first */
    size_t requirement_checks;
};

static inline bool check_is_amount(const struct check *check)
{
    return check->kind >= CHECK_CPUS && check->kind <= CHECK_RESOURCE;
}

uint32_t check_amount_in(const struct check *check, const struct resources *resources);

/* The caller frees these three. Only the second can be NULL. */
char *check_text(const struct check *check);
char *check_queue(const struct inquiry *inquiry, const struct check *check);
char *check_value_on(const struct inquiry *inquiry, const struct check *check,
                     const struct judged_machine *judged);

void explain_none(const struct inquiry *inquiry, const struct survey *survey, struct buf *out);
