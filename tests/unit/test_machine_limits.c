/* How much a machine offers: under a cgroup, on stand-in folders, and of its disk. */
#include "node/cgroup_limits.h"
#include "node/disk_offer.h"
#include "tests/check.h"
#include "tests/unit/temp_dir.h"

#include <sys/stat.h>

static void put(const char *path, const char *text)
{
    temp_dir_write(path, slice_of_string(text));
}

static void assert_offered(int64_t cpus, int64_t memory_mib)
{
    struct attrs *attrs = attrs_create();
    attrs_set_integer(attrs, "cpus", 64);
    attrs_set_integer(attrs, "memory", 4096);
    cgroup_limits_apply("./slice/unit", attrs);
    assert_int_equal(attrs_get(attrs, "cpus")->integer, cpus);
    assert_int_equal(attrs_get(attrs, "memory")->integer, memory_mib);
    attrs_destroy(attrs);
}

TEST(the_lowest_limit_of_any_ancestor_counts)
{
    mkdir("slice", 0700);
    mkdir("slice/unit", 0700);
    assert_offered(64, 4096);
    put("slice/unit/memory.max", "max\n");
    put("slice/unit/cpu.max", "max 100000\n");
    put("slice/unit/cpuset.cpus.effective", "\n");
    put("slice/memory.max", "8589934592\n");
    put("slice/cpu.max", "100000 0\n");
    assert_offered(64, 4096);
    put("slice/memory.max", "2147483648\n");
    put("slice/cpuset.cpus.effective", "0-4,6,8-10\n");
    assert_offered(9, 2048);
    put("slice/unit/memory.high", "1073741824\n");
    put("slice/cpu.max", "250000 100000\n");
    assert_offered(2, 1024);
    put("slice/unit/cpu.max", "10000 100000\n");
    assert_offered(1, 1024);
}

static uint32_t offered_after(struct disk_offer *offer, struct disk_reading reading)
{
    uint32_t before = offer->offered_mib;
    bool has_changed = disk_offer_update(offer, &reading);
    assert_int_equal(has_changed, offer->offered_mib != before);
    return offer->offered_mib;
}

TEST(what_tasks_write_within_their_grants_does_not_lower_the_disk)
{
    struct disk_offer offer = {1000};
    assert_int_equal(offered_after(&offer, (struct disk_reading){1000, 600}), 1000);
    assert_int_equal(offered_after(&offer, (struct disk_reading){400, 600}), 1000);
    assert_int_equal(offered_after(&offer, (struct disk_reading){100, 600}), 700);
    assert_int_equal(offered_after(&offer, (struct disk_reading){100, 0}), 100);
    assert_int_equal(offered_after(&offer, (struct disk_reading){2000, 600}), 2000);
}

TEST(a_large_cluster_hears_only_of_changes_that_matter)
{
    struct disk_offer offer = {1000};
    assert_int_equal(offered_after(&offer, (struct disk_reading){960}), 1000);
    assert_int_equal(offered_after(&offer, (struct disk_reading){700, 0, 11000, 60000}), 1000);
    assert_int_equal(offered_after(&offer, (struct disk_reading){400, 0, 11000, 60000}), 400);
    assert_int_equal(offered_after(&offer, (struct disk_reading){500, 0, 11000, 1000000}), 400);
    assert_int_equal(offered_after(&offer, (struct disk_reading){500, 0, 11000, 1160000}), 500);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_IN_TEMP_DIR(the_lowest_limit_of_any_ancestor_counts),
        cmocka_unit_test(what_tasks_write_within_their_grants_does_not_lower_the_disk),
        cmocka_unit_test(a_large_cluster_hears_only_of_changes_that_matter),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
