#include "match/place/class.h"
#include "tests/check.h"

#include <math.h>

static struct class_pool *pool;
static VEC(struct judged_machine) machines;
static VEC(const struct job_class *) classes;
static struct job_spec spec;

static int set_up(void **state __attribute__((unused)))
{
    pool = class_pool_create();
    spec_init(&spec);
    spec.owner = alloc_string("ada");
    return 0;
}

static int tear_down(void **state __attribute__((unused)))
{
    vec_each (judged, &machines)
        machine_destroy((struct machine *)judged->machine);
    vec_each (class, &classes)
        class_release(pool, *class);
    vec_free(&machines);
    vec_free(&classes);
    spec_free(&spec);
    class_pool_destroy(pool);
    return 0;
}

/* With 1 GiB, and attributes such as "os=linux rack=1". */
static struct machine *add_machine(uint32_t cpus, const char *assignments)
{
    struct machine *machine = alloc_one(struct machine);
    *machine =
        (struct machine){attrs_create(), {cpus, 1024}, .serial = class_pool_next_serial(pool)};
    char *text = alloc_string(assignments);
    for (char *rest = text; rest;)
        assert_true(attrs_assign(machine->attrs, strsep(&rest, " "), NULL));
    free(text);
    vec_push(&machines, (struct judged_machine){machine});
    return machine;
}

static const struct job_class *add_class(const char *require, const char *prefer)
{
    string_vec_free(&spec.require);
    vec_push(&spec.require, alloc_string(require));
    if (prefer)
        vec_push(&spec.prefer, alloc_string(prefer));
    const struct job_class *class = class_intern(pool, &spec, spec.priority);
    vec_push(&classes, class);
    return class;
}

TEST(machines_round_trip_and_survive_damage)
{
    struct machine *machine = add_machine(8, "v=12.10 n=-3 s= b=true l=[a,1.50,false] e=[]");
    machine->only_user = alloc_string("ada");
    machine->accept = alloc_string("load < 2");
    struct buf bytes = {0};
    machine_encode(&bytes, machine);
    struct machine *copy = machine_decode(buf_slice(&bytes), 7);
    assert_true(copy->serial == 7 && copy->capacity.cpus == 8 && copy->capacity.memory_mib == 1024);
    assert_string_equal(copy->only_user, "ada");
    assert_string_equal(attrs_get(copy->attrs, "v")->text, "12.10");
    assert_int_equal(attrs_count(copy->attrs), 6);
    for (size_t i = 0; i < 6; i++) {
        uint64_t hash = attr_name_hash(attrs_at(machine->attrs, i)->name);
        assert_true(key_equal(attrs_digest(copy->attrs, hash), attrs_digest(machine->attrs, hash)));
    }
    assert_true(strcmp(copy->accept, "load < 2") == 0 && copy->reads_load && !copy->favor);
    machine_destroy(copy);
    struct buf first_format = {0};
    write_u64(&first_format, 8);
    write_u64(&first_format, 1024);
    write_bool(&first_format, true);
    write_text(&first_format, "ada");
    attrs_encode(&first_format, machine->attrs);
    copy = machine_decode(buf_slice(&first_format), 8);
    assert_null(copy->accept);
    machine_destroy(copy);
    for (size_t at = 0; at < bytes.size; at++) {
        if (at < first_format.size)
            assert_null(machine_decode((struct slice){bytes.data, at}, 1));
        else
            machine_destroy(machine_decode((struct slice){bytes.data, at}, 1));
        for (int step = 0; step <= UINT8_MAX; step++) {
            bytes.data[at]++;
            machine_destroy(machine_decode(buf_slice(&bytes), 1));
        }
    }
    buf_free(&bytes);
    buf_free(&first_format);
}

TEST(room_is_the_scarcer_resource)
{
    struct resources capacity = {8, 1000};
    assert_int_equal(
        resources_room(&capacity, &(struct resources){1, 0}, &(struct resources){2, 0}), 3);
    assert_int_equal(
        resources_room(&capacity, &(struct resources){0, 1}, &(struct resources){1, 500}), 1);
    assert_int_equal(
        resources_room(&capacity, &(struct resources){9, 0}, &(struct resources){1, 0}), 0);
}

TEST(classes_differ_by_only_what_they_read)
{
    const struct job_class *plain = add_class("true", NULL);
    const struct job_class *reader = add_class("job.priority > 0 && job.team == 7", NULL);
    spec.priority = 1;
    vec_push(&spec.labels, alloc_string("team=7"));
    assert_ptr_equal(add_class("true", NULL), plain);
    const struct job_class *raised = add_class("job.priority > 0 && job.team == 7", NULL);
    const struct machine *machine = add_machine(1, "os=linux");
    assert_int_equal(class_judge(reader, machine, 0).kind, VERDICT_NO_MATCH);
    assert_int_equal(class_judge(raised, machine, 0).kind, VERDICT_MATCH);
    spec.owner[0] = 'i';
    assert_false(key_equal(add_class("true", NULL)->key, plain->key));
}

TEST(verdicts_and_scores)
{
    spec.cpus = 2;
    add_class("true", "rack");
    add_class("true", "missing");
    add_class("true", "os");
    add_class("true", "0.0 / 0");
    add_class("true", "-1.0 / 0");
    const struct job_class *class = add_class("os=linux", "rack > 1");
    struct machine *private = add_machine(2, "os=linux rack=2.5");
    private->only_user = alloc_string("bob");
    struct verdict verdict = class_judge(class, private, 0);
    assert_true(verdict.kind == VERDICT_OTHER_USER && verdict.score == 3.5);
    assert_int_equal(class_judge(class, add_machine(2, "os=linux"), 0).kind, VERDICT_MATCH);
    assert_int_equal(class_judge(class, add_machine(1, "os=linux"), 0).kind, VERDICT_TOO_SMALL);
    assert_int_equal(class_judge(class, add_machine(2, "os=bsd"), 0).kind, VERDICT_NO_MATCH);
    assert_int_equal(class_judge(add_class("os", NULL), private, 0).kind, VERDICT_NO_MATCH);
    add_class("true", "1e308");
    assert_true(isfinite(class_judge(add_class("2", "1e308"), private, 0).score));
}

TEST(load_is_measured_unless_declared)
{
    const struct job_class *class = add_class("LOAD < 1.5", NULL);
    const struct machine *machine = add_machine(1, "os=linux");
    assert_true(class->reads_load);
    assert_int_equal(class_judge(class, machine, 149).kind, VERDICT_MATCH);
    assert_int_equal(class_judge(class, machine, 150).kind, VERDICT_NO_MATCH);
    assert_int_equal(class_judge(class, add_machine(1, "load=0"), 150).kind, VERDICT_MATCH);
}

TEST(machines_of_one_kind_share_an_evaluation)
{
    const struct job_class *class = add_class("versionGE(cuda, '12.9')", NULL);
    assert_int_equal(class_judge(class, add_machine(1, "name=a cuda=12.10"), 1).kind,
                     VERDICT_MATCH);
    assert_int_equal(class_judge(class, add_machine(4, "cuda=12.10 name=b"), 2).kind,
                     VERDICT_MATCH);
    assert_int_equal(class_pool_evaluations(pool), 1);
    assert_int_equal(class_judge(class, add_machine(1, "cuda=12.1"), 1).kind, VERDICT_NO_MATCH);
}

TEST(verdicts_stay_right_while_the_caches_grow_and_collide)
{
    struct buf text = {0};
    for (int i = 0; i < 100; i++) {
        buf_truncate(&text, 0);
        buf_printf(&text, "rack=%d", i);
        add_machine(1, buf_text(&text));
        add_class(buf_text(&text), NULL);
    }
    buf_free(&text);
    for (size_t i = 0; i < 50000; i++) {
        size_t class = i / 100 % 100;
        struct verdict verdict =
            class_judge(classes.items[class], machines.items[i % 100].machine, 0);
        assert_int_equal(verdict.kind, class == i % 100 ? VERDICT_MATCH : VERDICT_NO_MATCH);
    }
}

static void check_explanation(const char *require, enum verdict_kind kind, const char *expected)
{
    struct buf out = {0};
    assert_int_equal(class_explain(add_class(require, NULL), machines.items, machines.count, &out),
                     kind);
    assert_string_equal(buf_text(&out), expected);
    buf_free(&out);
}

TEST(explanations_name_the_cause)
{
    check_explanation("true", VERDICT_NO_MATCH, "no machine is available");
    add_machine(2, "os=linux gpu_model=A100");
    add_machine(4, "os=bsd rack=1")->only_user = alloc_string("bob");
    check_explanation("true && (gpu_modle == 'x')", VERDICT_NO_MATCH,
                      "no machine matches `(gpu_modle == 'x')`: no machine has an attribute "
                      "'gpu_modle' (did you mean 'gpu_model'?)");
    check_explanation("os == linux", VERDICT_NO_MATCH,
                      "no machine matches `os == linux`: no machine has an attribute 'linux' (if "
                      "it is text, put it in quotes)");
    check_explanation("os=plan9", VERDICT_NO_MATCH,
                      "no machine matches `os=plan9` (one has os = \"linux\")");
    check_explanation("rack == '1'", VERDICT_NO_MATCH,
                      "no machine matches `rack == '1'`: it gives an error, so check its types and "
                      "patterns (one has rack = 1)");
    check_explanation("os == 'linux' and rack > 0", VERDICT_NO_MATCH,
                      "no machine matches `rack > 0` together with the requirements before it");
    check_explanation("later(\033)", VERDICT_NO_MATCH,
                      "this version cannot read `later(\\x1b)`: upgrade the agent");
    check_explanation("os=bsd", VERDICT_OTHER_USER,
                      "the machines that match do not serve the user 'ada': run an agent as that "
                      "user, or as root");
    spec.memory_mib = 2048;
    check_explanation("true", VERDICT_TOO_SMALL,
                      "a task needs 2048 MiB of memory, and the largest matching machine has 1024");
    spec.cpus = 3;
    check_explanation("os=linux", VERDICT_TOO_SMALL,
                      "a task needs 3 cpus, and the largest matching machine has 2");
}

#define POOL_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        POOL_TEST(machines_round_trip_and_survive_damage),
        POOL_TEST(room_is_the_scarcer_resource),
        POOL_TEST(classes_differ_by_only_what_they_read),
        POOL_TEST(verdicts_and_scores),
        POOL_TEST(load_is_measured_unless_declared),
        POOL_TEST(machines_of_one_kind_share_an_evaluation),
        POOL_TEST(verdicts_stay_right_while_the_caches_grow_and_collide),
        POOL_TEST(explanations_name_the_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
