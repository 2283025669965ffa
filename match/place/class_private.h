/* The inside of a class, for the files that make, judge and explain one. */
#pragma once

#include "gossip/base/map.h"
#include "match/place/class.h"

struct constraint {
    char *text;
    struct expr *expr; /* NULL if it does not compile here */
    bool of_queue;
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
    struct key meaning;    /* the rules and the job attributes that they read */
    struct attrs *job;     /* NULL if they read none */
    struct attrs *watched; /* what machines read of the job; NULL for nothing */
    char *owner;
    uint32_t revision;
    string_vec resources; /* the names in its demand */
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

static inline void key_add_texts(struct buf *bytes, const string_vec *texts)
{
    write_count(bytes, texts->count);
    vec_each (text, texts)
        write_text(bytes, *text);
}

/* Frees the bytes. */
static inline struct key key_take(struct buf *bytes)
{
    struct key key = key_of_bytes(buf_slice(bytes));
    buf_free(bytes);
    return key;
}

static inline bool machine_serves(const struct machine *machine, const struct class_body *class)
{
    return !machine->only_user || strcmp(machine->only_user, class->owner) == 0;
}

/* Equal for machines that the class's expressions cannot tell apart. */
struct key class_outcome_key(const struct class_body *class, const struct machine *machine,
                             uint16_t load_centi);

/* A reference. */
struct rules *rules_intern(struct map *interned, const struct job_spec *spec,
                           const struct class_context *context);
void rules_release(struct map *interned, struct rules *rules);

/* A copy of those that are watched, or NULL if none is. Either may be NULL. */
struct attrs *attrs_watched(const struct attrs *job, const string_vec *watched);
bool machine_accepts(const struct machine *machine, const struct class_body *class,
                     uint16_t load_centi);
