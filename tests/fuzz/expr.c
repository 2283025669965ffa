/* The constraint language. The first line of an input is an expression, and each further line gives
 * the machine and the job an attribute, as NAME=VALUE. */
#include "gossip/base/text.h"
#include "match/place/survey.h"
#include "tests/fuzz/targets.h"

#include <math.h>

static struct attrs *read_attrs(char *lines)
{
    struct attrs *attrs = attrs_create();
    attrs_set_string(attrs, "os", "Linux");
    attrs_set_integer(attrs, "cpus", 8);
    attrs_set_strings(attrs, "tests", (const char *[]){"boot", "Net"}, 2);
    for (const char *line; (line = strsep(&lines, "\n"));) {
        struct error error;
        REQUIRE(attrs_assign(attrs, line, &error) || strlen(error.text) > 0);
    }
    return attrs;
}

/* What a machine accepts of its operator, its peers must accept of it. */
static void check_travel(const struct attrs *attrs)
{
    struct buf encoded = {0};
    attrs_encode(&encoded, attrs);
    struct attrs *decoded = attrs_decode(&(struct reader){buf_slice(&encoded)});
    REQUIRE(decoded && attrs_count(decoded) == attrs_count(attrs));
    for (size_t i = 0; i < attrs_count(attrs); i++) {
        uint64_t name = attr_name_hash(attrs_at(attrs, i)->name);
        REQUIRE(key_equal(attrs_digest(attrs, name), attrs_digest(decoded, name)));
    }
    attrs_destroy(decoded);
    buf_free(&encoded);
}

static void check_value(const struct expr *expr, size_t text_size, const struct attrs *attrs)
{
    struct scope scope = {attrs, attrs};
    REQUIRE(isfinite(expr_score(expr, &scope)));
    bool matches = expr_matches(expr, &scope);
    for (size_t i = 0; i < expr_clause_count(expr); i++) {
        REQUIRE(expr_clause(expr, i).offset + expr_clause(expr, i).size <= text_size);
        REQUIRE(value_matches(expr_clause_truth(expr, i, &scope)) || !matches);
    }
    for (size_t i = 0; i < expr_reference_count(expr); i++)
        REQUIRE(expr_reference(expr, i)->offset < text_size);
    struct buf printed = {0};
    expr_print_value(expr, attrs, attrs, &printed);
    REQUIRE(text_is_utf8(buf_slice(&printed)) && !strchr(buf_text(&printed), '\033'));
    buf_free(&printed);
}

static void check_class(char *text, struct attrs *attrs)
{
    struct job_spec spec;
    spec_init(&spec);
    spec.owner = alloc_string("ann");
    vec_push(&spec.require, alloc_string(text));
    vec_push(&spec.prefer, alloc_string(text));
    struct class_pool *pool = class_pool_create();
    const struct job_class *class = class_intern(pool, &spec, 0);
    struct machine machine = {attrs, {8, 1024}, .serial = class_pool_next_serial(pool)};
    struct verdict verdict = class_judge(class, &machine, 50);
    REQUIRE(isfinite(verdict.score));
    if (verdict.kind != VERDICT_MATCH) {
        struct buf why = {0};
        struct judged_machine judged = {&machine, 50, "one"};
        struct survey survey = class_survey(&(struct survey_request){class, &judged, 1}, &why);
        survey_free(&survey);
        REQUIRE(why.size > 0);
        buf_free(&why);
    }
    class_release(pool, class);
    class_pool_destroy(pool);
    spec_free(&spec);
}

static void run(struct slice input)
{
    char *all = alloc_text(input.data, input.size);
    char *rest = all;
    char *text = alloc_string(strsep(&rest, "\n"));
    struct attrs *attrs = read_attrs(rest);
    check_travel(attrs);
    struct error error;
    struct expr *expr = expr_compile(text, &error);
    if (expr) {
        check_value(expr, strlen(text), attrs);
        check_class(text, attrs);
    } else {
        REQUIRE(error.kind == ERROR_INPUT && strlen(error.text) > 0);
    }
    expr_destroy(expr);
    attrs_destroy(attrs);
    free(text);
    free(all);
}

static void seed(struct buf *inputs)
{
    static const char *const seeds[] = {
        "os=linux,mac",
        "gpu_driver >= 535.104.05\ngpu_driver=550.54",
        "os_version in [8.10, \"9\"]\nos_version=8.1",
        "cuda >= 12.1 && (ram > 8G || !fast)\ncuda=12.10\nram=16G\nfast=true",
        "member(80, ports) ? size(name) : -1\nports=[80, 443, \"a b\"]\nname=\"x\\ty\"",
        "regexp(\"^l(i|a)+n\", os, \"i\") && job.priority < 5 && load <= cpus / 2.0",
        "missing =?= undefined && tests[0] isnt {1, \"two\", 3e0}[1]",
    };
    for (size_t i = 0; i < COUNT_OF(seeds); i++)
        write_bytes(inputs, slice_of_string(seeds[i]));
}

const struct fuzz_target fuzz_expr = {"expr", run, seed};
