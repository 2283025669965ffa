/* Users' regular expressions, matched within an evaluation's budget. */
#pragma once

#include "match/expr/eval.h"

enum {
    PATTERN_GROUPS = 10 /* \0 to \9 */
};

struct pattern;

/* NULL if it is malformed or too large. Options are letters: i, m, s and x. */
struct pattern *pattern_compile(const char *text, const char *options);
/* Takes NULL. */
void pattern_destroy(struct pattern *pattern);

/* True, false or `error`. After a match, `groups` lie in the subject, unless they are unset. */
struct value pattern_search(const struct pattern *pattern, struct eval *eval, struct value subject,
                            size_t from, struct slice groups[PATTERN_GROUPS]);
