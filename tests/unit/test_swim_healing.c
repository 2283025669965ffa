/* Partitions, seeds, restarts, and agents that are not who they seem. */
#include "tests/unit/swim_mesh.h"

enum {
    SEEDS = 8
};

static void split(struct mesh *mesh, size_t minority)
{
    for (size_t i = 0; i < mesh->count; i++)
        mesh->hosts[i].side = i < minority;
}

static void expel_the_dead(struct mesh *mesh, size_t host)
{
    for (size_t i = 0; i < mesh->count; i++)
        swim_expel(mesh_agent(mesh, host), mesh->hosts[i].id);
}

/* Antrea 4491. */
TEST(a_partition_heals_also_after_expulsion_and_expiry)
{
    for (uint64_t seed = 0; seed < (uint64_t)3 * SEEDS; seed++) {
        struct mesh *mesh = mesh_create_converged(5, 5, seed);
        split(mesh, 1 + seed % 2);
        mesh_run(mesh, 40000);
        assert_int_equal(mesh_state(mesh, 0, 4), MEMBER_DEAD);
        assert_int_equal(mesh_state(mesh, 4, 0), MEMBER_DEAD);
        if (seed >= SEEDS) {
            expel_the_dead(mesh, 0);
            expel_the_dead(mesh, 4);
            mesh_run(mesh, 1000);
            assert_int_equal(mesh_state(mesh, 3, 0), MEMBER_LEFT);
        }
        if (seed == SEEDS) {
            mesh_run(mesh, 3700000);
            assert_null(mesh_view(mesh, 3, 0));
        }
        split(mesh, 0);
        mesh_converge(mesh, 3000);
        assert_int_equal(mesh->hosts[0].presumed_dead > 0, seed != SEEDS);
        mesh_destroy(mesh);
    }
}

TEST(healing_kills_nobody_on_the_same_side)
{
    for (uint64_t seed = 0; seed < 4; seed++) {
        struct mesh *mesh = mesh_create_converged(60, 60, seed);
        mesh->loss = 0.05;
        split(mesh, 25);
        mesh_run(mesh, seed == 0 ? 30000 : 3000 + 1000 * (int64_t)seed);
        split(mesh, 0);
        mesh_converge(mesh, 8000);
        for (size_t i = 0; i < mesh->count; i++)
            assert_in_range(mesh->hosts[i].times_held_dead, 0, i < 25 ? 35 : 25);
        mesh_destroy(mesh);
    }
}

TEST(two_clusters_merge)
{
    struct mesh *mesh = mesh_create(40, 1);
    for (size_t i = 0; i < mesh->count; i++)
        mesh_join(mesh, i, i % 2);
    mesh_run(mesh, 3000);
    assert_int_equal(swim_peer_count(mesh_agent(mesh, 0)), 19);
    swim_set_seeds(mesh_agent(mesh, 10), &mesh->hosts[11].link.address, 1);
    mesh_converge(mesh, 3000);
    mesh_destroy(mesh);
}

TEST(a_silent_seed_is_reported_and_tried_for_ever)
{
    struct mesh *mesh = mesh_create(2, 1);
    mesh_join(mesh, 0, 1);
    mesh_run(mesh, 150000);
    assert_int_equal(mesh_count_notices(mesh, 0, "no answer from 10.0.0.1:7946"), 3);
    assert_in_range(mesh->packets_sent, 50, 85);
    mesh_start(mesh, 1);
    mesh_converge(mesh, 3000);
    mesh_run(mesh, 150000);
    assert_int_equal(mesh_count_notices(mesh, 0, "warning"), 3);
    mesh_destroy(mesh);
}

TEST(seeds_may_be_aliases_of_this_node_or_another)
{
    struct mesh *mesh = mesh_create(2, 1);
    mesh_start(mesh, 0);
    mesh_start(mesh, 1);
    struct address seeds[] = {mesh->hosts[0].link.address, mesh->hosts[0].link.address};
    seeds[1].ip[0] = 127;
    swim_set_seeds(mesh_agent(mesh, 0), seeds, 2);
    mesh_run(mesh, 10000);
    assert_int_equal(mesh->packets_sent, 1);
    assert_int_equal(mesh->hosts[0].syncs + mesh->hosts[0].notices.size, 0);
    swim_set_seeds(mesh_agent(mesh, 1), &seeds[1], 1);
    mesh_converge(mesh, 20);
    mesh_run(mesh, 10000);
    assert_int_equal(mesh->hosts[1].syncs, 1);
    assert_int_equal(mesh_count_notices(mesh, 1, "warning"), 0);
    mesh_destroy(mesh);
}

TEST(a_joiner_learns_of_the_dead)
{
    struct mesh *mesh = mesh_create_converged(4, 3, 1);
    mesh_kill(mesh, 2);
    mesh_converge(mesh, 6000);
    mesh_join(mesh, 3, 0);
    mesh_run(mesh, 10000);
    assert_int_equal(mesh_state(mesh, 3, 2), MEMBER_DEAD);
    assert_non_null(mesh_view(mesh, 3, 2)->profile);
    assert_false(mesh_view(mesh, 3, 2)->port_refused);
    mesh_destroy(mesh);
}

TEST(any_message_from_a_stranger_brings_it_in)
{
    struct mesh *mesh = mesh_create_converged(4, 3, 1);
    mesh_start(mesh, 3);
    struct message message = {MESSAGE_NOTE, mesh->hosts[3].id, 0, mesh->hosts[3].link.address};
    swim_heard_from(mesh_agent(mesh, 0), &message);
    mesh_converge(mesh, 300);
    mesh_destroy(mesh);
}

TEST(restored_members_are_dead_only_here_and_only_until_there_is_news)
{
    struct mesh *mesh = mesh_create(6, 1);
    mesh->hosts[1].transient = true;
    for (size_t i = 0; i < mesh->count; i++)
        mesh_join(mesh, i, 0);
    mesh_converge(mesh, 1000);
    uint64_t version = swim_save_version(mesh_agent(mesh, 5));
    mesh_run(mesh, 5000);
    assert_int_equal(swim_save_version(mesh_agent(mesh, 5)), version);
    swim_leave(mesh_agent(mesh, 2));
    mesh_run(mesh, 100);
    mesh_kill(mesh, 2);
    assert_true(swim_save_version(mesh_agent(mesh, 5)) > version);

    mesh->hosts[5].side = 1;
    mesh_restart(mesh, 5);
    assert_int_equal(mesh_state(mesh, 5, 1), MEMBER_DEAD);
    assert_true(mesh_view(mesh, 5, 1)->identity->transient);
    assert_int_equal(mesh_state(mesh, 5, 2), MEMBER_LEFT);
    swim_leave(mesh_agent(mesh, 3));
    mesh_run(mesh, 100);
    mesh_kill(mesh, 3);

    mesh->hosts[5].side = 0;
    mesh->hosts[5].syncs = 0;
    mesh_converge(mesh, 1200);
    mesh_run(mesh, 20);
    assert_true(mesh->hosts[5].syncs > 0);
    assert_int_equal(mesh_state(mesh, 5, 3), MEMBER_LEFT);
    for (size_t i = 0; i < 2; i++)
        assert_int_equal(mesh->hosts[i].times_suspected + mesh->hosts[i].presumed_dead, 0);
    mesh_destroy(mesh);
}

/* memberlist 311 and Serf 115. */
TEST(restarts_in_any_order_leave_no_zombies)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct mesh *mesh = mesh_create_converged(8, 8, seed);
        mesh->loss = mesh->duplication = 0.05;
        mesh->jitter_ms = 100;
        for (int i = 0; i < 30; i++) {
            size_t host = rng_below(&mesh->rng, mesh->count);
            if (rng_chance(&mesh->rng, 0.3))
                swim_leave(mesh_agent(mesh, host));
            mesh_run(mesh, rng_between(&mesh->rng, 0, 500));
            mesh_restart(mesh, host);
        }
        mesh_converge(mesh, 5000);
        for (size_t i = 0; i < mesh->count; i++)
            mesh_restart(mesh, i);
        mesh_converge(mesh, 5000);
        for (size_t i = 0; i < mesh->count; i++)
            assert_int_equal(mesh_count_notices(mesh, i, "data directory"), 0);
        mesh_destroy(mesh);
    }
}

static void copy_directory(struct mesh *mesh, size_t from, size_t to)
{
    mesh->hosts[to].id = mesh->hosts[from].id;
    mesh->hosts[to].run = mesh->hosts[from].run;
    memcpy(mesh->hosts[to].name, mesh->hosts[from].name, sizeof(mesh->hosts[to].name));
}

TEST(an_id_may_move_to_a_new_address)
{
    struct mesh *mesh = mesh_create_converged(6, 5, 1);
    mesh_kill(mesh, 4);
    copy_directory(mesh, 4, 5);
    mesh_join(mesh, 5, 0);
    mesh_converge(mesh, 300);
    mesh_run(mesh, 20000);
    assert_int_equal(mesh->hosts[5].times_suspected, 0);
    assert_int_equal(mesh_count_notices(mesh, 5, "warning"), 0);
    mesh_destroy(mesh);
}

TEST(a_reused_port_counts_as_refused)
{
    struct mesh *mesh = mesh_create_converged(3, 3, 1);
    node_id old = mesh->hosts[2].id;
    mesh_kill(mesh, 2);
    mesh->hosts[2].id++;
    mesh_join(mesh, 2, 0);
    mesh_converge(mesh, 6000);
    mesh_run(mesh, 200000);
    for (size_t i = 0; i < 2; i++) {
        assert_int_equal(swim_find(mesh_agent(mesh, i), old)->state, MEMBER_DEAD);
        assert_true(swim_find(mesh_agent(mesh, i), old)->port_refused);
        assert_int_equal(mesh_count_notices(mesh, i, "a new id answers at 10.0.0.2:7946"), 1);
    }
    assert_int_equal(mesh_count_notices(mesh, 2, "same name"), 0);
    mesh_destroy(mesh);
}

TEST(two_live_members_with_one_name_are_told)
{
    struct mesh *mesh = mesh_create_converged(20, 19, 1);
    memcpy(mesh->hosts[19].name, mesh->hosts[3].name, sizeof(mesh->hosts[3].name));
    mesh_join(mesh, 19, 0);
    mesh_run(mesh, 2000);
    assert_int_equal(mesh_count_notices(mesh, 3, "10.0.0.19:7946 has the same name"), 1);
    mesh_run(mesh, 100000);
    assert_int_equal(mesh_count_notices(mesh, 19, "10.0.0.3:7946 has the same name"), 2);
    mesh_destroy(mesh);
}

TEST(clones_warn_and_do_not_fight)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct mesh *mesh = mesh_create_converged(6, 5, seed);
        mesh->loss = 0.02;
        copy_directory(mesh, 4, 5);
        mesh->hosts[5].run -= seed % 2;
        mesh_join(mesh, 5, 0);
        mesh_run(mesh, 10000);
        const struct identity *winner = mesh_view(mesh, 0, 4)->identity;
        size_t changes = mesh->hosts[0].changes;
        mesh_run(mesh, 90000);
        assert_int_equal(mesh->hosts[0].changes, changes);
        assert_int_equal(mesh_count_notices(mesh, 4, "10.0.0.5:7946 has the same id"), 2);
        assert_int_equal(mesh_count_notices(mesh, 5, "10.0.0.4:7946 has the same id"), 2);
        mesh_kill(mesh, winner->address.ip[3]);
        mesh_converge(mesh, 12000);
        mesh_destroy(mesh);
    }
}

TEST(a_directory_restored_from_a_backup_becomes_alive)
{
    for (uint64_t seed = 0; seed < (uint64_t)2 * SEEDS; seed++) {
        struct mesh *mesh = mesh_create_converged(6, 5, seed);
        mesh->hosts[4].run = 10;
        mesh_restart(mesh, 4);
        swim_set_profile(mesh_agent(mesh, 4), slice_of_string("changed"));
        mesh_converge(mesh, 500);
        mesh_kill(mesh, 4);
        mesh_run(mesh, seed & 1 ? 10000 : 0);
        size_t host = seed & 2 ? 5 : 4;
        copy_directory(mesh, 4, 5);
        mesh->hosts[host].run = seed & 4 ? 10 : 3;
        mesh_join(mesh, host, 0);
        mesh_converge(mesh, 8000);
        if (!(seed & 4))
            assert_int_equal(mesh_count_notices(mesh, host, "restored from a backup"), 1);
        assert_int_equal(mesh_count_notices(mesh, host, "same id"), 0);
        mesh_destroy(mesh);
    }
}

TEST(a_restored_directory_may_still_be_reached_at_its_old_address)
{
    struct mesh *mesh = mesh_create_converged(4, 4, 1);
    mesh_restart(mesh, 3);
    mesh_converge(mesh, 500);
    mesh_kill(mesh, 3);
    mesh->hosts[3].run = 0;
    mesh->hosts[3].link.address.ip[0] = 192;
    mesh_join(mesh, 3, 0);
    mesh_converge(mesh, 8000);
    mesh_destroy(mesh);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_partition_heals_also_after_expulsion_and_expiry),
        cmocka_unit_test(healing_kills_nobody_on_the_same_side),
        cmocka_unit_test(two_clusters_merge),
        cmocka_unit_test(a_silent_seed_is_reported_and_tried_for_ever),
        cmocka_unit_test(seeds_may_be_aliases_of_this_node_or_another),
        cmocka_unit_test(a_joiner_learns_of_the_dead),
        cmocka_unit_test(any_message_from_a_stranger_brings_it_in),
        cmocka_unit_test(restored_members_are_dead_only_here_and_only_until_there_is_news),
        cmocka_unit_test(restarts_in_any_order_leave_no_zombies),
        cmocka_unit_test(an_id_may_move_to_a_new_address),
        cmocka_unit_test(a_reused_port_counts_as_refused),
        cmocka_unit_test(two_live_members_with_one_name_are_told),
        cmocka_unit_test(clones_warn_and_do_not_fight),
        cmocka_unit_test(a_directory_restored_from_a_backup_becomes_alive),
        cmocka_unit_test(a_restored_directory_may_still_be_reached_at_its_old_address),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
