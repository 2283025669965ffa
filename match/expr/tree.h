/* A compiled expression: what the parser builds and the evaluator walks. */
#pragma once

#include "gossip/base/vec.h"
#include "match/expr/arena.h"
#include "match/expr/expr.h"
#include "match/expr/operators.h"

enum node_kind {
    NODE_LITERAL, /* also a list of literals */
    NODE_REFERENCE,
    NODE_UNARY,
    NODE_BINARY,
    NODE_CHOICE, /* a ? b : c, and ifThenElse() */
    NODE_LIST,
    NODE_CALL,
};

struct node {
    enum node_kind kind;
    uint32_t height;
    uint32_t offset; /* in the text */
    uint32_t end;
    union {
        struct value literal;
        struct {
            struct reference reference;
            bool is_load;
            bool is_version;
        };
        enum op op;
        struct {
            const struct function *function;
            const struct pattern *pattern; /* if the call's pattern is constant */
        };
    };
    uint32_t count;
    struct node *operands[];
};

typedef VEC(struct node *) node_vec;

struct expr {
    struct arena arena; /* holds the nodes and their texts */
    struct node *root;
    node_vec references;
    node_vec clauses;
    VEC(struct pattern *) patterns;
};

/* Fills all of a zeroed `expr` but its clauses. Destroy it on failure too. */
bool expr_parse(struct expr *expr, const char *text, struct error *error);
