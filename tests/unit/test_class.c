#include "match/place/survey.h"
#include "tests/check.h"

#include <math.h>

static struct class_pool *pool;
static VEC(struct judged_machine) machines;
static VEC(const struct job_class *) classes;
static struct job_spec spec;
static string_vec queue_require;
static string_vec watched;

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
    string_vec_free(&queue_require);
    string_vec_free(&watched);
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
    static const char *const names[] = {"m0", "m1", "m2", "m3"};
    vec_push(&machines, (struct judged_machine){machine, 0, names[machines.count % 4]});
    return machine;
}

/* The last machine, as its peers would see it with these expressions. */
static const struct machine *give_say(const char *accept, const char *favor)
{
    struct judged_machine *last = &machines.items[machines.count - 1];
    struct machine said = *last->machine;
    said.accept = (char *)accept;
    said.favor = (char *)favor;
    struct buf bytes = {0};
    machine_encode(&bytes, &said);
    machine_destroy((struct machine *)last->machine);
    last->machine = machine_decode(buf_slice(&bytes), class_pool_next_serial(pool));
    buf_free(&bytes);
    class_watch(&watched, last->machine);
    return last->machine;
}

static const struct job_class *add_class(const char *require, const char *prefer)
{
    string_vec_free(&spec.require);
    vec_push(&spec.require, alloc_string(require));
    if (prefer)
        vec_push(&spec.prefer, alloc_string(prefer));
    const struct job_class *class = class_intern_in(
        pool, &spec, spec.priority, &(struct class_context){&queue_require, NULL, &watched});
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

TEST(equal_lists_are_shared_until_their_last_set_goes)
{
    static const char *const lists[] = {"[a, 1.50]", "[a, 1.5]", "[a, 1.50]"};
    struct map shared = {0};
    struct attrs *sets[COUNT_OF(lists)];
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        sets[i] = attrs_create();
        assert_true(attrs_set_typed(sets[i], "l", lists[i], NULL));
        attrs_share_lists(sets[i], &shared);
    }
    assert_int_equal(shared.count, 2);
    assert_ptr_equal(attrs_get(sets[0], "l")->items, attrs_get(sets[2], "l")->items);
    attrs_set_integer(sets[0], "l", 1);
    assert_string_equal(attrs_get(sets[2], "l")->items[1].text, "1.50");
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        attrs_destroy(sets[i]);
    assert_int_equal(shared.count, 0);
    map_free(&shared);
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

TEST(a_machine_accepts_by_the_job_and_by_itself)
{
    static const struct {
        const char *accept;
        enum verdict_kind kind;
    } cases[] = {
        {"job.owner == 'ada'", VERDICT_MATCH},
        {"owner == 'ada'", VERDICT_MATCH},
        {"TARGET.Owner == 'bob'", VERDICT_REFUSED},
        {"queue=a,default", VERDICT_MATCH},
        {"queue=a,b", VERDICT_REFUSED},
        {"cpus == 4 && job.cpus == 2", VERDICT_MATCH},
        {"team == 'machine' && job.team == 'job'", VERDICT_MATCH},
        {"job.gpus == 0 && job.disk == 0 && priority == 3 && job.name == 'n'", VERDICT_MATCH},
        {"missing", VERDICT_REFUSED},
        {"later()", VERDICT_REFUSED},
        {"", VERDICT_MATCH},
    };
    spec.cpus = 2;
    spec.priority = 3;
    spec.name = alloc_string("n");
    vec_push(&spec.labels, alloc_string("team=job"));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        add_machine(4, "cpus=4 team=machine");
        const struct machine *machine = give_say(cases[i].accept, NULL);
        assert_int_equal(class_judge(add_class("true", NULL), machine, 0).kind, cases[i].kind);
    }
    assert_int_equal(class_judge(add_class("owner == 'ada'", NULL), give_say("", NULL), 0).kind,
                     VERDICT_NO_MATCH);
}

TEST(accept_follows_the_load)
{
    add_machine(1, "os=linux");
    const struct machine *machine = give_say("load < 1.5", NULL);
    const struct job_class *class = add_class("true", NULL);
    assert_true(machine->reads_load && !class->reads_load && watched.count == 0);
    for (int round = 0; round < 2; round++) {
        assert_int_equal(class_judge(class, machine, 149).kind, VERDICT_MATCH);
        assert_int_equal(class_judge(class, machine, 150).kind, VERDICT_REFUSED);
    }
}

TEST(classes_part_by_what_machines_read)
{
    spec.priority = 1;
    const struct job_class *before = add_class("true", NULL);
    add_machine(1, "os=linux");
    const struct machine *machine = give_say("os == 'linux' && !isError(Team)", "job.priority * 2");
    assert_true(watched.count == 2 && !class_watch(&watched, machine));
    assert_string_equal(watched.items[0], "priority");
    assert_true(class_favor(before, machine, 0) == 0);

    const struct job_class *low = add_class("true", NULL);
    vec_push(&spec.labels, alloc_string("unread=1"));
    assert_ptr_equal(add_class("true", NULL), low);
    vec_push(&spec.labels, alloc_string("team=1"));
    assert_ptr_not_equal(add_class("true", NULL), low);
    spec.priority = 4;
    assert_true(class_favor(add_class("true", NULL), machine, 0) == 8);
    assert_true(class_favor(low, machine, 0) == 2);
    assert_true(class_favor(low, give_say(NULL, "later()"), 0) == 0);
}

TEST(a_queue_adds_to_the_jobs_expressions)
{
    const struct job_class *own = add_class("true", "1");
    vec_push(&queue_require, alloc_string("rack"));
    const struct job_class *class = class_intern_in(
        pool, &spec, 0, &(struct class_context){&queue_require, &queue_require, NULL});
    vec_push(&classes, class);
    assert_false(key_equal(class->key, own->key));
    assert_true(class_judge(class, add_machine(1, "rack=5"), 0).score == 6);
    assert_int_equal(class_judge(class, add_machine(1, "rack=0"), 0).kind, VERDICT_NO_MATCH);
}

static const char *queue_of(const void *context, const char *requirement)
{
    assert_string_equal(requirement, queue_require.items[0]);
    return context;
}

static struct survey survey_of(const char *require, struct buf *why_none)
{
    return class_survey(&(struct survey_request){add_class(require, NULL), machines.items,
                                                 machines.count, queue_of, "lab"},
                        why_none);
}

/* `expected` is the whole line, or all before the counts. */
static void check_explanation(const char *require, enum verdict_kind kind, const char *expected)
{
    struct buf out = {0};
    struct survey survey = survey_of(require, &out);
    const char *counts = strstr(buf_text(&out), "; of ");
    if (counts && !strstr(expected, "; of "))
        buf_truncate(&out, (size_t)(counts - buf_text(&out)));
    assert_string_equal(buf_text(&out), expected);
    assert_int_equal(survey.nearest, kind);
    survey_free(&survey);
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
                      "no machine matches `os=plan9`; of 2 machines, that clause rules out 2, the "
                      "machine's user rules out 1; the nearest miss is m0 (os = \"linux\")");
    check_explanation("rack == '1'", VERDICT_NO_MATCH,
                      "no machine matches `rack == '1'`: it gives an error, so check its types and "
                      "patterns");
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

TEST(explanations_know_every_resource)
{
    struct machine *first = add_machine(1, "os=linux");
    struct machine *second = add_machine(1, "os=linux");
    first->capacity.gpus = 2;
    first->capacity.disk_mib = 100;
    assert_true(resources_assign(&second->capacity, "fpga=3", NULL));
    spec.gpus = 4;
    check_explanation("true", VERDICT_TOO_SMALL,
                      "a task needs 4 gpus, and the largest matching machine has 2; of 2 machines, "
                      "`--gpus 4` rules out 2; the nearest miss is m0, which fails `--gpus 4` "
                      "(gpus = 2)");
    spec.gpus = 1;
    vec_push(&spec.resources, alloc_string("FPGA=2"));
    check_explanation("true", VERDICT_TOO_SMALL,
                      "a task needs 1 gpu and 2 of the resource FPGA, and no matching machine has "
                      "both");
    vec_push(&spec.resources, alloc_string("dongle=1"));
    check_explanation("true", VERDICT_TOO_SMALL,
                      "a task needs 1 of the resource dongle, and no matching machine has any");
    spec.disk_mib = 200;
    check_explanation("true", VERDICT_TOO_SMALL,
                      "a task needs 200 MiB of disk, and the largest matching machine has 100");
}

TEST(explanations_name_the_queue_and_the_accept)
{
    add_machine(1, "os=linux");
    give_say("owner == 'bob' && os == 'linux'", NULL);
    check_explanation("true", VERDICT_REFUSED,
                      "the machines that match do not accept it: change the job, or their agents' "
                      "--accept; of 1 machine, the machine's --accept rules out 1; the nearest "
                      "miss is m0, which fails the machine's --accept (it accepts only `owner == "
                      "'bob' && os == 'linux'`, job.owner = \"ada\", os = \"linux\")");
    vec_push(&queue_require, alloc_string("os=bsd"));
    check_explanation("true", VERDICT_NO_MATCH, "no machine matches `os=bsd` (added by queue lab)");
}

TEST(a_survey_counts_each_clause_and_finds_the_nearest)
{
    add_machine(1, "os=linux ram=8");
    add_machine(1, "os=bsd ram=63");
    add_machine(1, "os=linux ram=48");
    add_machine(1, "os=linux");
    add_machine(1, "os=linux ram=64");
    struct buf why_none = {0};
    struct survey survey = survey_of("true && os == 'linux' && ram >= 64", &why_none);
    assert_true(survey.machines == 5 && survey.matching == 1 && why_none.size == 0);
    assert_int_equal(survey.clauses.count, 3);
    const struct surveyed_clause *clauses = survey.clauses.items;
    assert_true(clauses[0].rules_out == 0 && clauses[1].rules_out == 1);
    assert_true(clauses[1].rules_out_alone == 0 && clauses[2].rules_out_alone == 3);
    assert_true(clauses[2].rules_out == 4 && survey.miss.clause == 2);
    assert_string_equal(clauses[2].text, "ram >= 64");
    assert_string_equal(survey.miss.machine, "m2");
    assert_string_equal(survey.miss.value, "ram = 48");
    survey_free(&survey);
}

TEST(a_survey_of_very_many_clauses_takes_requirements_whole)
{
    add_machine(1, "os=linux");
    struct buf text = {0};
    for (int i = 0; i < MAX_SURVEYED_CLAUSES; i++)
        buf_append_string(&text, "true && ");
    buf_append_string(&text, "os == 'bsd'");
    struct survey survey = survey_of(buf_text(&text), NULL);
    assert_true(survey.clauses.count == 1 && survey.clauses.items[0].rules_out == 1);
    assert_string_equal(survey.miss.value, "os = \"linux\"");
    survey_free(&survey);
    buf_free(&text);
}

#define POOL_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        POOL_TEST(machines_round_trip_and_survive_damage),
        POOL_TEST(equal_lists_are_shared_until_their_last_set_goes),
        POOL_TEST(room_is_the_scarcer_resource),
        POOL_TEST(classes_differ_by_only_what_they_read),
        POOL_TEST(verdicts_and_scores),
        POOL_TEST(load_is_measured_unless_declared),
        POOL_TEST(machines_of_one_kind_share_an_evaluation),
        POOL_TEST(verdicts_stay_right_while_the_caches_grow_and_collide),
        POOL_TEST(a_machine_accepts_by_the_job_and_by_itself),
        POOL_TEST(accept_follows_the_load),
        POOL_TEST(classes_part_by_what_machines_read),
        POOL_TEST(a_queue_adds_to_the_jobs_expressions),
        POOL_TEST(explanations_name_the_cause),
        POOL_TEST(explanations_know_every_resource),
        POOL_TEST(explanations_name_the_queue_and_the_accept),
        POOL_TEST(a_survey_counts_each_clause_and_finds_the_nearest),
        POOL_TEST(a_survey_of_very_many_clauses_takes_requirements_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
