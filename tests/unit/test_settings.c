#include "node/io/detect.h"
#include "node/io/key_file.h"
#include "node/settings.h"
#include "tests/check.h"
#include "tests/unit/temp_dir.h"

#include <sched.h>
#include <unistd.h>

#define ONE(text)                                                                                  \
    {                                                                                              \
        (char *[]){text}, 1                                                                        \
    }

static void assert_attr(const struct attrs *attrs, const char *name, const char *literal)
{
    const struct value *value = attrs_get(attrs, name);
    assert_non_null(value);
    struct buf text = {0};
    value_print(&text, value);
    assert_string_equal(buf_text(&text), literal);
    buf_free(&text);
}

static struct settings settings_of(struct agent_config config)
{
    struct keyring keys;
    assert_true(key_file_read_or_make("key", &keys, NULL));
    config.data_dir = "data";
    struct settings settings;
    struct error error;
    if (!settings_make(&settings, &config, &error))
        fail_msg("%s", error.text);
    return settings;
}

TEST(the_system_files_give_attributes)
{
    char release[] = "# a comment\nID_LIKE=debian\nID=ubuntu\nVERSION_ID=\"22.10\"\n";
    char cpus[] = "cpu family\t: 6\nmodel name\t: Fast: 9\nflags\t\t: sse  avx2\nvmx flags\t: ept\n"
                  "\nmodel name\t: Slow\nflags\t\t: sse\n";
    struct attrs *attrs = attrs_create();
    detect_from_os_release(attrs, release);
    detect_from_cpuinfo(attrs, cpus);
    assert_attr(attrs, "distro", "\"ubuntu\"");
    assert_string_equal(attrs_get(attrs, "os_version")->text, "22.10");
    assert_attr(attrs, "cpu_model", "\"Fast: 9\"");
    const struct value *flags = attrs_get(attrs, "cpu_flags");
    assert_int_equal(flags->size, 2);
    assert_string_equal(flags->items[1].text, "avx2");
    attrs_destroy(attrs);
}

TEST(cpus_follow_the_affinity)
{
    cpu_set_t before;
    cpu_set_t one;
    assert_int_equal(sched_getaffinity(0, sizeof(before), &before), 0);
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof(one), &one), 0);
    struct settings settings = settings_of((struct agent_config){0});
    assert_int_equal(sched_setaffinity(0, sizeof(before), &before), 0);
    assert_attr(settings.detected, "cpus", "1");
    assert_true(attrs_get(settings.detected, "memory")->integer > 0);
    assert_attr(settings.detected, "os", "\"linux\"");
    settings_free(&settings);
}

TEST(where_it_listens_and_what_it_advertises)
{
    const struct {
        struct agent_config config;
        bool on_all;
        bool may_pick_port;
        const char *advertised;
    } cases[] = {
        {{0}, false, true, "127.0.0.1:7462"},
        {{.listen = "[::1]:9"}, false, false, "[::1]:9"},
        {{.key_file = "key", .listen = "localhost"}, false, false, "127.0.0.1:7462"},
        {{.key_file = "key", .joins = ONE("127.0.0.1:5")}, true, false, "127.0.0.1:7462"},
        {{.key_file = "key", .joins = ONE("localhost")}, true, false, "127.0.0.1:7462"},
        {{.listen = ":9", .advertise = "192.0.2.1"}, true, false, "192.0.2.1:9"},
        {{.listen = "127.0.0.1:9", .advertise = ":80"}, false, false, "127.0.0.1:80"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct settings settings = settings_of(cases[i].config);
        assert_int_equal(address_is_wildcard(&settings.listen), cases[i].on_all);
        assert_int_equal(settings.may_pick_port, cases[i].may_pick_port);
        struct address own = settings_own_address(&settings, &settings.listen);
        assert_string_equal(address_format(&own).text, cases[i].advertised);
        settings_free(&settings);
    }
}

TEST(bad_flags_are_named)
{
    const struct {
        struct agent_config config;
        const char *words;
    } cases[] = {
        {{.name = ""}, "--name"},
        {{.name = "two\nlines"}, "two\\x0alines"},
        {{.data_dir = ""}, "--data-dir"},
        {{.listen = "host:port"}, "--listen"},
        {{.advertise = "0.0.0.0"}, "--advertise"},
        {{.advertise = "192.0.2.1:0"}, "--advertise"},
        {{.joins = ONE("127.0.0.1")}, "--key-file"},
        {{.joins = ONE(":80")}, "':80'"},
        {{.joins = ONE("host:0")}, "'host:0'"},
        {{.attrs = ONE("cpus=many")}, "many"},
        {{.attrs = ONE("memory=-1")}, "--attr"},
        {{.attrs = ONE("load=nan")}, "--attr"},
        {{.attr_script = "absent"}, "--attr-script: absent"},
        {{.attr_script = "."}, "cannot be executed"},
        {{.run_as = "root"}, "--run-as"},
        {{.run_as = "no such user"}, "--run-as"},
        {{.key_file = "absent"}, "absent"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct agent_config config = cases[i].config;
        if (!config.data_dir)
            config.data_dir = "data";
        struct settings settings;
        struct error error;
        assert_false(settings_make(&settings, &config, &error));
        assert_int_equal(error.kind, ERROR_INPUT);
        assert_non_null(strstr(error.text, cases[i].words));
        settings_free(&settings);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_system_files_give_attributes),
        TEST_IN_TEMP_DIR(cpus_follow_the_affinity),
        TEST_IN_TEMP_DIR(where_it_listens_and_what_it_advertises),
        TEST_IN_TEMP_DIR(bad_flags_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
