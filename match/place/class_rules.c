/* The expressions of a job and of its queues, compiled once for all the classes that have them. */
#include "match/place/class_private.h"

#include <strings.h>

static int compare_reads(const void *a, const void *b)
{
    return strcasecmp((*(const struct reference *const *)a)->name,
                      (*(const struct reference *const *)b)->name);
}

static void keep_distinct(reference_vec *reads)
{
    vec_sort(reads, compare_reads);
    size_t kept = 0;
    for (size_t i = 0; i < reads->count; i++)
        if (kept == 0 || compare_reads(&reads->items[kept - 1], &reads->items[i]) != 0)
            reads->items[kept++] = reads->items[i];
    reads->count = kept;
}

static void compile_all(struct rules *rules, constraint_vec *constraints, const string_vec *texts,
                        bool of_queue)
{
    vec_each (text, texts) {
        struct expr *expr = expr_compile(*text, NULL);
        vec_push(constraints, (struct constraint){alloc_string(*text), expr, of_queue});
        rules->broken |= !expr;
        for (size_t i = 0; expr && i < expr_reference_count(expr); i++) {
            const struct reference *reference = expr_reference(expr, i);
            reference_vec *reads = reference->of_job ? &rules->job_reads : &rules->machine_reads;
            vec_push(reads, reference);
            rules->reads_load |= reference_is_load(reference);
        }
    }
}

struct rules *rules_intern(struct map *interned, const struct job_spec *spec,
                           const struct class_context *context)
{
    const string_vec none = {0};
    const string_vec *added_require = context->require ? context->require : &none;
    const string_vec *added_prefer = context->prefer ? context->prefer : &none;
    struct buf bytes = {0};
    key_add_texts(&bytes, &spec->require);
    key_add_texts(&bytes, &spec->prefer);
    key_add_texts(&bytes, added_require);
    key_add_texts(&bytes, added_prefer);
    struct key key = key_take(&bytes);
    struct rules *rules = map_get(interned, key);
    if (!rules) {
        rules = alloc_one(struct rules);
        rules->key = key;
        compile_all(rules, &rules->require, &spec->require, false);
        compile_all(rules, &rules->require, added_require, true);
        compile_all(rules, &rules->prefer, &spec->prefer, false);
        compile_all(rules, &rules->prefer, added_prefer, true);
        keep_distinct(&rules->machine_reads);
        keep_distinct(&rules->job_reads);
        map_put(interned, key, rules);
    }
    rules->users++;
    return rules;
}

static void free_constraints(constraint_vec *constraints)
{
    vec_each (constraint, constraints) {
        free(constraint->text);
        expr_destroy(constraint->expr);
    }
    vec_free(constraints);
}

void rules_release(struct map *interned, struct rules *rules)
{
    if (--rules->users > 0)
        return;
    map_remove(interned, rules->key);
    free_constraints(&rules->require);
    free_constraints(&rules->prefer);
    vec_free(&rules->machine_reads);
    vec_free(&rules->job_reads);
    free(rules);
}
