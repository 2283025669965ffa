/* The inside of a class, for class.c and explain.c. */
#pragma once

#include "match/place/class.h"

struct constraint {
    char *text;
    struct expr *expr; /* NULL if it does not compile here */
};

typedef VEC(struct constraint) constraint_vec;
typedef VEC(const struct reference *) reference_vec;

/* The compiled requirements and preferences, shared by the classes that have the same texts. */
struct rules {
    struct key key;
    size_t users;
    constraint_vec require;
    constraint_vec prefer;
    reference_vec machine_reads; /* one for each name */
    reference_vec job_reads;
    bool reads_load;
    bool broken; /* an expression does not compile here */
};

struct class_body {
    struct job_class shown;
    uint64_t serial;
    struct class_pool *pool;
    struct rules *rules;
    struct key meaning; /* the rules and the job attributes that they read */
    struct attrs *job;  /* NULL if they read none */
    char *owner;
    size_t users;
};

static inline struct class_body *class_body(const struct job_class *class)
{
    return (struct class_body *)class;
}

static inline struct value load_value(uint16_t load_centi)
{
    return value_real(load_centi / 100.0);
}
