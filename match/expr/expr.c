#include "match/expr/expr.h"

#include "match/expr/eval.h"
#include "match/expr/pattern.h"

#include <math.h>
#include <strings.h>

static void collect_clauses(struct expr *expr, struct node *node)
{
    if (node->kind == NODE_BINARY && node->op == OP_AND) {
        collect_clauses(expr, node->operands[0]);
        collect_clauses(expr, node->operands[1]);
    } else {
        vec_push(&expr->clauses, node);
    }
}

struct expr *expr_compile(const char *text, struct error *error)
{
    if (strlen(text) > MAX_EXPR_BYTES) {
        error_input(error, "the expression is %zu bytes long: use at most %d", strlen(text),
                    MAX_EXPR_BYTES);
        return NULL;
    }
    struct expr *expr = alloc_one(struct expr);
    if (!expr_parse(expr, text, error)) {
        expr_destroy(expr);
        return NULL;
    }
    collect_clauses(expr, expr->root);
    return expr;
}

void expr_destroy(struct expr *expr)
{
    if (!expr)
        return;
    vec_each (pattern, &expr->patterns)
        pattern_destroy(*pattern);
    vec_free(&expr->patterns);
    vec_free(&expr->references);
    vec_free(&expr->clauses);
    arena_free(&expr->arena);
    free(expr);
}

static double value_of(const struct expr *expr, const struct scope *scope)
{
    struct eval eval;
    double real = value_as_real(eval_run(&eval, expr->root, scope));
    eval_finish(&eval);
    return real;
}

double expr_score(const struct expr *expr, const struct scope *scope)
{
    double score = value_of(expr, scope);
    return isfinite(score) ? score : 0;
}

bool expr_matches(const struct expr *expr, const struct scope *scope)
{
    return value_of(expr, scope) != 0;
}

void expr_print_value(const struct expr *expr, const struct attrs *machine, const struct attrs *job,
                      struct buf *out)
{
    struct scope scope = {machine, job};
    struct eval eval;
    struct value value = eval_run(&eval, expr->root, &scope);
    value_print(out, &value);
    eval_finish(&eval);
}

bool reference_is_load(const struct reference *reference)
{
    return !reference->of_job && strcasecmp(reference->name, "load") == 0;
}

size_t expr_reference_count(const struct expr *expr)
{
    return expr->references.count;
}

const struct reference *expr_reference(const struct expr *expr, size_t index)
{
    return &expr->references.items[index]->reference;
}

size_t expr_clause_count(const struct expr *expr)
{
    return expr->clauses.count;
}

struct clause expr_clause(const struct expr *expr, size_t index)
{
    const struct node *node = expr->clauses.items[index];
    return (struct clause){node->offset, node->end - node->offset};
}

/* Not a number, if its value is none. */
static double number_of(const struct node *node, const struct scope *scope)
{
    struct eval eval;
    struct value value = eval_run(&eval, node, scope);
    eval_finish(&eval);
    return value.kind == VALUE_INTEGER || value.kind == VALUE_REAL ? value_as_real(value) : NAN;
}

static bool is_comparison(const struct node *node)
{
    return node->kind == NODE_BINARY &&
           (node->op == OP_LESS || node->op == OP_LESS_EQUAL || node->op == OP_GREATER ||
            node->op == OP_GREATER_EQUAL || node->op == OP_EQUAL);
}

double expr_clause_gap(const struct expr *expr, size_t index, const struct scope *scope)
{
    const struct node *node = expr->clauses.items[index];
    if (is_comparison(node)) {
        double left = number_of(node->operands[0], scope);
        double right = number_of(node->operands[1], scope);
        double gap = fabs(left - right) / (fabs(left) + fabs(right) + 1);
        if (isfinite(gap))
            return gap;
    }
    return expr_clause_truth(expr, index, scope).kind == VALUE_BOOLEAN ? 1 : 2;
}

struct value expr_clause_truth(const struct expr *expr, size_t index, const struct scope *scope)
{
    struct eval eval;
    struct value truth = operator_truth(eval_run(&eval, expr->clauses.items[index], scope));
    eval_finish(&eval);
    return truth;
}
