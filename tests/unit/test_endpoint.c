#include "node/io/lookup.h"
#include "node/io/route.h"
#include "node/io/seeds.h"
#include "tests/check.h"

#include <string.h>

enum {
    PATIENCE_MS = 60 * 1000
};

static struct endpoint parsed(const char *text)
{
    struct endpoint endpoint;
    assert_true(endpoint_parse(text, &endpoint, NULL));
    return endpoint;
}

TEST(addresses_in_every_form)
{
    static const char *const cases[][2] = {
        {"192.0.2.1", "192.0.2.1:7462"},
        {"192.0.2.1:65535", "192.0.2.1:65535"},
        {"127.0.0.1:0", "127.0.0.1:0"},
        {"::1", "[::1]:7462"},
        {"[::1]", "[::1]:7462"},
        {"[2001:DB8::1]:80", "[2001:db8::1]:80"},
        {"2001:db8::1:80", "[2001:db8::1:80]:7462"},
        {"[::ffff:192.0.2.1]:80", "192.0.2.1:80"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct address address = parsed(cases[i][0]).address;
        assert_string_equal(address_format(&address).text, cases[i][1]);
        union socket_address name;
        assert_int_equal(address_to_socket(&address, AF_INET, &name) > 0, address.ip_size == 4);
        address_to_socket(&address, AF_INET6, &name);
        struct address back = address_from_socket(&name.any);
        assert_true(address_equal(&back, &address));
    }
}

TEST(names_and_bare_ports)
{
    struct endpoint name = parsed("Build_7.example.org:99");
    assert_string_equal(name.host, "Build_7.example.org");
    assert_true(name.has_port && name.address.port == 99 && name.address.ip_size == 0);
    name = parsed("3com");
    assert_true(!name.has_port && name.address.port == DEFAULT_PORT);
    struct endpoint port = parsed(":99");
    assert_true(!port.host[0] && port.address.port == 99 && address_is_wildcard(&port.address));
}

TEST(a_malformed_address_is_bad_input_with_a_cause)
{
    char long_name[MAX_HOST_BYTES + 2] = "";
    memset(long_name, 'a', MAX_HOST_BYTES + 1);
    const char *const cases[][2] = {
        {"", "empty"},           {"host:", "port"},
        {"host:65536", "port"},  {"host:99999999999999999999999", "port"},
        {"host:-1", "port"},     {"host:80x", "port"},
        {"[::1", "bracket"},     {"[::1]80", "bracket"},
        {"[]", "IPv6"},          {"[host]:80", "IPv6"},
        {"1:2:3", "IPv6"},       {"fe80::1%eth0", "zone"},
        {"256.1.1.1", "IPv4"},   {"10.1", "IPv4"},
        {"7462", "colon"},       {"a b", "letters"},
        {"a,b", "letters"},      {"a..b", "malformed"},
        {"--name", "malformed"}, {"tcp://host:80", "URL"},
        {long_name, "long"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct endpoint endpoint;
        struct error error;
        assert_false(endpoint_parse(cases[i][0], &endpoint, &error));
        assert_int_equal(error.kind, ERROR_INPUT);
        assert_non_null(strstr(error.text, cases[i][0]));
        assert_non_null(strstr(strstr(error.text, "is not an address"), cases[i][1]));
    }
}

TEST(a_name_resolves_off_the_thread_and_has_a_route)
{
    struct endpoint name = parsed("localhost:99");
    struct resolution resolution;
    lookup_finish(lookup_start(&name), PATIENCE_MS, &resolution);
    assert_true(resolution.count > 0);
    assert_string_equal(address_format(resolution.addresses).text, "127.0.0.1:99");
    struct address own;
    assert_true(route_source(resolution.addresses, &own));
    assert_true(address_is_loopback(&own));
    own = route_default_source(false);
    assert_true(own.ip_size == 4 && !address_is_wildcard(&own));
}

static void note_ports(void *context, const struct address *addresses, size_t count)
{
    unsigned *ports = context;
    *ports = 0;
    for (size_t i = 0; i < count; i++)
        *ports |= addresses[i].port;
}

TEST(seeds_gather_addresses_and_names)
{
    uv_loop_t loop;
    uv_loop_init(&loop);
    unsigned ports = 0;
    struct endpoint endpoints[] = {parsed("127.0.0.1:1"), parsed("localhost:2"), parsed("[::1]:4")};
    struct seeds *seeds = seeds_create(&loop, endpoints, COUNT_OF(endpoints),
                                       (struct seeds_listener){&ports, note_ports});
    assert_int_equal(ports, 0);
    for (int turns = 0; turns < 10 && ports != 7; turns++)
        uv_run(&loop, UV_RUN_ONCE);
    assert_int_equal(ports, 7);
    seeds_destroy(seeds);
    uv_run(&loop, UV_RUN_DEFAULT);
    assert_int_equal(uv_loop_close(&loop), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(addresses_in_every_form),
        cmocka_unit_test(names_and_bare_ports),
        cmocka_unit_test(a_malformed_address_is_bad_input_with_a_cause),
        cmocka_unit_test(a_name_resolves_off_the_thread_and_has_a_route),
        cmocka_unit_test(seeds_gather_addresses_and_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
