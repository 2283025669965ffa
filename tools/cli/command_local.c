/* The commands that talk to no agent. */
#include "match/expr/expr.h"
#include "node/agent.h"
#include "node/io/key_file.h"
#include "tools/cli/commands.h"
#include "tools/cli/print.h"

#include <unistd.h>

bool command_keygen(struct invocation *it, struct error *error)
{
    (void)it;
    return key_file_generate(STDOUT_FILENO, error);
}

bool command_agent(struct invocation *it, struct error *error)
{
    return agent_run(&it->arguments.typed, it->arguments.argv, error);
}

static bool assign_all(struct attrs *attrs, const string_vec *assignments, const char *option,
                       struct error *error)
{
    vec_each (assignment, assignments)
        if (!attrs_assign(attrs, *assignment, error))
            return error_prefix(error, "%s", option);
    return true;
}

static void print_value(const char *literal, bool as_json)
{
    if (!as_json) {
        print_line(literal);
        return;
    }
    json_t *object = json_object();
    field_set_text(object, "literal", literal);
    print_json(object);
    json_decref(object);
}

bool command_eval(struct invocation *it, struct error *error)
{
    const struct arguments *arguments = &it->arguments;
    struct attrs *machine = attrs_create();
    struct attrs *job = attrs_create();
    struct expr *expr = NULL;
    if (assign_all(machine, &arguments->attrs, "--attr", error) &&
        assign_all(job, &arguments->labels, "--label", error))
        expr = expr_compile(arguments->words.items[0], error);
    bool ok = expr;
    if (ok) {
        struct buf literal = {0};
        expr_print_value(expr, machine, job, &literal);
        print_value(buf_text(&literal), arguments->json);
        buf_free(&literal);
    }
    expr_destroy(expr);
    attrs_destroy(job);
    attrs_destroy(machine);
    return ok;
}
