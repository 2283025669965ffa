/* A class against some machines, clause by clause: how many each clause rules out, and which
 * machine comes nearest. All of its texts are short, and safe to show on a terminal. */
#pragma once

#include "match/place/class.h"

enum {
    /* With more than these, each requirement counts as one clause. */
    MAX_SURVEYED_CLAUSES = 256
};

struct judged_machine {
    const struct machine *machine;
    uint16_t load_centi;
    const char *name;
};

struct survey_request {
    const struct job_class *class;
    const struct judged_machine *machines;
    size_t count;
    /* The queue that added this requirement, or NULL. May be NULL itself. */
    const char *(*queue_of)(const void *context, const char *requirement);
    const void *context;
};

/* An operand of a requirement's outermost &&, an amount that a task needs, or a machine's say. */
struct surveyed_clause {
    char *text;  /* os == "linux", --cpus 8, the machine's --accept */
    char *queue; /* that added it; NULL for none */
    size_t rules_out;
    size_t rules_out_alone; /* of those, how many meet every other clause */
    bool of_machine;        /* its text is a description, and not something that was typed */
};

/* Of the machines that do not match, the one that fails the fewest clauses, and by the least. */
struct nearest_miss {
    const char *machine; /* the request's name; NULL if all match */
    size_t clause;       /* the first that it fails: an index */
    size_t clauses_failed;
    char *value; /* what the clause finds there, as in: memory = 8192 */
};

struct survey {
    size_t machines;
    size_t matching;
    /* Every clause of the requirements, and then the others that rule out a machine. */
    VEC(struct surveyed_clause) clauses;
    struct nearest_miss miss;
    enum verdict_kind nearest; /* the best verdict of any machine */
};

/* If no machine matches, it appends to `why_none`, unless that is NULL, one line: the clause at
 * fault, with the nearest attribute name for a misspelling, the counts and the nearest miss. */
struct survey class_survey(const struct survey_request *request, struct buf *why_none);
void survey_free(struct survey *survey);
