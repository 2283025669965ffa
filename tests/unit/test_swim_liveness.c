/* Joining, dying and leaving, and not accusing the healthy. Times are virtual, so they are exact.
 */
#include "tests/unit/swim_mesh.h"

enum {
    SEEDS = 8
};

TEST(a_joiner_and_its_cluster_know_each_other_at_once)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct mesh *mesh = mesh_create(32, seed);
        mesh_start(mesh, 0);
        for (size_t i = 1; i < mesh->count; i++) {
            mesh_join(mesh, i, rng_below(&mesh->rng, i));
            mesh_converge(mesh, i < 5 ? 20 : 300);
            assert_true(mesh->hosts[i].syncs > 0);
            mesh_run(mesh, 200);
        }
        assert_true(mesh->hosts[0].syncs > 0);
        assert_int_equal(mesh_count_notices(mesh, 0, "member node1 (10.0.0.1:7946) joined"), 1);
        assert_int_equal(mesh_count_notices(mesh, 31, "warning"), 0);
        mesh_destroy(mesh);
    }
}

TEST(hundreds_join_at_once_over_a_bad_network)
{
    struct mesh *mesh = mesh_create(200, 1);
    mesh->loss = mesh->duplication = 0.05;
    mesh->jitter_ms = 20;
    mesh_start(mesh, 0);
    for (size_t i = 1; i < mesh->count; i++)
        mesh_join(mesh, i, 0);
    mesh_converge(mesh, 8000);
    assert_true(mesh_reached(mesh, "beyond one datagram"));
    mesh_run(mesh, 6000);
    assert_in_range(mesh_count_notices(mesh, 0, "\n"), 2, 25);
    assert_true(mesh_count_notices(mesh, 0, "more members changed") > 0);
    mesh_destroy(mesh);
}

TEST(an_idle_cluster_is_quiet)
{
    struct mesh *mesh = mesh_create_converged(100, 100, 1);
    assert_int_equal(mesh->packets_sent, 0);
    assert_int_equal(mesh->hosts[0].changes, 99);
    mesh_run(mesh, 20000);
    assert_in_range(mesh->packets_sent, 2 * 100 * 19, 3 * 100 * 20);
    assert_int_equal(mesh->wake_ups, 100 * 20);
    assert_int_equal(mesh->hosts[0].syncs + mesh->hosts[0].notices.size, 0);
    mesh_destroy(mesh);
}

TEST(all_see_a_crash)
{
    const size_t sizes[] = {2, 3, 5, 32};
    for (uint64_t seed = 0; seed < SEEDS * COUNT_OF(sizes); seed++) {
        size_t size = sizes[seed % COUNT_OF(sizes)];
        struct mesh *mesh = mesh_create_converged(size, size, seed);
        mesh_run(mesh, 2000);
        mesh_power_off(mesh, 1);
        mesh_converge(mesh, 5200);
        assert_int_equal(mesh_state(mesh, 0, 1), MEMBER_DEAD);
        assert_false(mesh_view(mesh, 0, 1)->port_refused);
        assert_in_range(member_changed_at_ms(mesh_view(mesh, 0, 1)), 105000, mesh->now_ms + 100);
        assert_int_equal(mesh_count_notices(mesh, 0, "node1 (10.0.0.1:7946) is dead"), 1);
        mesh_destroy(mesh);
    }
}

TEST(last_words_delay_a_death_only_a_little)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct mesh *mesh = mesh_create_converged(8, 8, seed);
        mesh->hosts[1].inbound_loss = 1;
        mesh_run(mesh, 3000);
        mesh_power_off(mesh, 1);
        mesh_converge(mesh, 5200);
        assert_int_equal(mesh_state(mesh, 0, 1), MEMBER_DEAD);
        mesh_destroy(mesh);
    }
}

TEST(a_mass_failure_spreads_in_batches)
{
    struct mesh *mesh = mesh_create_converged(300, 300, 1);
    mesh->loss = 0.02;
    mesh_run(mesh, 1000);
    for (size_t i = 150; i < 300; i++)
        mesh_power_off(mesh, i);
    mesh_converge(mesh, 15000);
    assert_true(mesh_reached(mesh, "beyond one datagram"));
    for (size_t i = 0; i < 150; i++)
        assert_int_equal(mesh->hosts[i].times_held_dead, 0);
    assert_in_range(mesh_count_notices(mesh, 0, "\n"), 1, 35);

    mesh->hosts[299].packets_in = mesh->packets_sent = 0;
    mesh_run(mesh, 10000);
    assert_in_range(mesh->hosts[299].packets_in, 1, 150);
    assert_in_range(mesh->packets_sent, 1, 150 * 10 * 8);
    mesh_destroy(mesh);
}

TEST(the_last_survivor_learns_that_ports_are_refused)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct mesh *mesh = mesh_create_converged(6, 6, seed);
        mesh_run(mesh, 2000);
        for (size_t i = 1; i < 5; i++)
            mesh_kill(mesh, i);
        mesh_power_off(mesh, 5);
        mesh_converge(mesh, 12000);
        for (size_t i = 1; i < 6; i++)
            assert_int_equal(mesh_view(mesh, 0, i)->port_refused, i < 5);

        mesh->hosts[5].powered_off = false;
        mesh_run(mesh, 3000);
        assert_true(mesh_view(mesh, 0, 5)->port_refused);
        mesh_start(mesh, 5);
        mesh_converge(mesh, 3000);
        assert_false(mesh_view(mesh, 0, 5)->port_refused);
        mesh_destroy(mesh);
    }
}

TEST(a_refusal_from_a_live_member_is_checked_and_cleared)
{
    struct mesh *mesh = mesh_create_converged(20, 20, 1);
    swim_port_refused(mesh_agent(mesh, 0), &mesh->hosts[7].link.address);
    assert_true(mesh_view(mesh, 0, 7)->port_refused);
    mesh_run(mesh, 10);
    assert_false(mesh_view(mesh, 0, 7)->port_refused);
    mesh_destroy(mesh);
}

TEST(a_leaver_is_heard_still_answers_and_may_rejoin)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct mesh *mesh = mesh_create_converged(9, 2 + seed % 7, seed);
        swim_leave(mesh_agent(mesh, 1));
        assert_false(swim_has_left(mesh_agent(mesh, 1)));
        mesh_run(mesh, 100);
        assert_true(swim_has_left(mesh_agent(mesh, 1)));
        assert_int_equal(mesh_state(mesh, 0, 1), MEMBER_LEFT);

        swim_probe(mesh_agent(mesh, 0), mesh->hosts[1].id, 0);
        mesh_join(mesh, 8, 0);
        mesh_converge(mesh, 5000);
        assert_int_equal(mesh->hosts[0].outcomes[0], MESH_ANSWERED);
        assert_int_equal(mesh_state(mesh, 0, 1), MEMBER_LEFT);
        assert_int_equal(mesh->hosts[1].presumed_dead, 0);

        mesh_restart(mesh, 1);
        mesh_converge(mesh, 500);
        mesh_destroy(mesh);
    }
}

TEST(all_may_leave_together)
{
    struct mesh *mesh = mesh_create_converged(6, 6, 1);
    mesh->loss = 0.1;
    mesh_power_off(mesh, 5);
    for (size_t i = 0; i < 5; i++)
        swim_leave(mesh_agent(mesh, i));
    mesh_run(mesh, 8000);
    for (size_t i = 0; i < 5; i++)
        assert_true(swim_has_left(mesh_agent(mesh, i)));
    mesh_destroy(mesh);
}

TEST(a_left_member_expires_and_is_not_learnt_again)
{
    struct mesh *mesh = mesh_create_converged(4, 3, 1);
    swim_leave(mesh_agent(mesh, 2));
    mesh_run(mesh, 100);
    mesh_kill(mesh, 2);
    mesh_run(mesh, 1800000);
    mesh_restart(mesh, 1);
    mesh_join(mesh, 3, 0);
    mesh_run(mesh, 1900000);
    assert_null(mesh_view(mesh, 0, 2));
    assert_null(mesh_view(mesh, 3, 2));
    assert_int_equal(mesh_state(mesh, 1, 2), MEMBER_LEFT);
    mesh_restart(mesh, 0);
    mesh_converge(mesh, 500);
    assert_null(mesh_view(mesh, 0, 2));
    mesh_destroy(mesh);
}

TEST(a_requested_probe_has_one_outcome)
{
    struct mesh *mesh = mesh_create_converged(40, 39, 1);
    mesh_kill(mesh, 2);
    const size_t targets[] = {0, 1, 1, 2, 39};
    for (size_t i = 0; i < COUNT_OF(targets); i++)
        swim_probe(mesh_agent(mesh, 0), mesh->hosts[targets[i]].id, i);
    assert_int_equal(mesh->hosts[0].outcomes[4], MESH_PENDING);
    mesh_run(mesh, 1010);
    for (size_t i = 0; i < COUNT_OF(targets); i++)
        assert_int_equal(mesh->hosts[0].outcomes[i], i < 3 ? MESH_ANSWERED : MESH_UNANSWERED);
    assert_int_equal(mesh_state(mesh, 0, 2), MEMBER_SUSPECT);
    assert_true(mesh_view(mesh, 0, 2)->port_refused);
    mesh_destroy(mesh);
}

static void cut_0_from_1(struct mesh *mesh __attribute__((unused)), struct mesh_packet *packet)
{
    if (packet->from + packet->to == 1)
        buf_truncate(&packet->bytes, 0);
}

TEST(helpers_bridge_a_broken_path)
{
    struct mesh *mesh = mesh_create_converged(3, 3, 1);
    mesh->tamper = cut_0_from_1;
    swim_probe(mesh_agent(mesh, 0), mesh->hosts[1].id, 0);
    mesh_run(mesh, 30000);
    assert_int_equal(mesh->hosts[0].outcomes[0], MESH_ANSWERED);
    assert_int_equal(mesh->hosts[0].times_suspected + mesh->hosts[1].times_suspected, 0);
    mesh_destroy(mesh);
}

TEST(a_helper_that_is_asked_too_much_refuses_and_stays_alive)
{
    struct mesh *mesh = mesh_create_converged(3, 3, 1);
    mesh_power_off(mesh, 1);
    for (uint64_t token = 0; token < MESH_MAX_TOKENS; token++)
        swim_probe(mesh_agent(mesh, 0), mesh->hosts[1].id, token);
    mesh_run(mesh, 1010);
    assert_true(mesh_reached(mesh, "swim: too many relays"));
    assert_int_equal(mesh->hosts[0].outcomes[0], MESH_UNANSWERED);
    mesh_converge(mesh, 30000);
    assert_int_equal(mesh->hosts[0].times_suspected + mesh->hosts[2].times_suspected, 0);
    mesh_destroy(mesh);
}

TEST(a_short_pause_is_refuted)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct mesh *mesh = mesh_create_converged(2 + 3 * seed, 2 + 3 * seed, seed);
        mesh->hosts[1].paused_until_ms = mesh->now_ms + 3000;
        mesh_run(mesh, 3000);
        assert_int_equal(mesh_state(mesh, 0, 1), MEMBER_SUSPECT);
        mesh_converge(mesh, 300);
        assert_int_equal(mesh->hosts[1].times_held_dead + mesh->hosts[1].presumed_dead, 0);
        mesh_destroy(mesh);
    }
}

TEST(a_stalled_node_accuses_nobody_and_learns_that_it_was_held_dead)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct mesh *mesh = mesh_create_converged(2 + seed, 2 + seed, seed);
        mesh->hosts[0].lag_ms = 50;
        mesh_run(mesh, 1500);
        swim_probe(mesh_agent(mesh, 0), mesh->hosts[1].id, 0);
        mesh->hosts[0].inbound_loss = 1;
        mesh_run(mesh, 900);
        mesh->hosts[0].paused_until_ms = mesh->now_ms + 30000;
        mesh_run(mesh, 30000);
        assert_int_equal(mesh_state(mesh, 1, 0), MEMBER_DEAD);
        mesh->hosts[0].inbound_loss = 0;
        mesh_converge(mesh, 2000);
        assert_int_equal(mesh->hosts[0].outcomes[0], MESH_ANSWERED);
        assert_true(mesh->hosts[0].presumed_dead_at_outcome > 0);
        assert_true(mesh_reached(mesh, "stalled"));
        for (size_t i = 1; i < mesh->count; i++)
            assert_int_equal(mesh->hosts[i].times_suspected, 0);
        mesh_destroy(mesh);
    }
}

/* Consul 1212. Host 0 is slow, in one of three ways, and host 1 loses packets in one direction. */
static void run_with_sick_nodes(size_t size, uint64_t seed, int64_t duration_ms)
{
    struct mesh *mesh = mesh_create_converged(size, size, seed);
    mesh->loss = 0.05;
    mesh->jitter_ms = 10;
    size_t sick = size > 3 ? 2 : 1;
    if (sick == 2)
        *(seed % 2 ? &mesh->hosts[1].inbound_loss : &mesh->hosts[1].outbound_loss) = 0.5;
    for (int64_t end_ms = mesh->now_ms + duration_ms; mesh->now_ms < end_ms;) {
        if (seed % 3 == 0)
            mesh->hosts[0].lag_ms = 1200;
        else
            mesh->hosts[0].paused_until_ms = mesh->now_ms + (seed % 3 == 1 ? 1990 : 1200);
        mesh_run(mesh, 2000);
    }
    for (size_t i = sick; i < size; i++)
        assert_int_equal(mesh->hosts[i].times_held_dead, 0);
    mesh_destroy(mesh);
}

TEST(sick_nodes_kill_no_healthy_one)
{
    const size_t sizes[] = {2, 3, 5, 16};
    for (uint64_t seed = 0; seed < 6; seed++)
        for (size_t i = 0; i < COUNT_OF(sizes); i++)
            run_with_sick_nodes(sizes[i], seed, 90000);
    run_with_sick_nodes(200, 3, 20000);
}

TEST(a_deaf_node_keeps_its_verdicts_to_itself)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct mesh *mesh = mesh_create_converged(3 + seed, 3 + seed, seed);
        mesh->loss = 0.05;
        mesh->hosts[0].inbound_loss = 1;
        mesh_run(mesh, 60000);
        assert_int_equal(mesh_state(mesh, 1, 0), MEMBER_DEAD);
        assert_int_equal(swim_peer_count(mesh_agent(mesh, 0)), 0);
        assert_true(mesh_reached(mesh, "no helper answered"));
        assert_true(mesh_reached(mesh, "kept a death to ourselves"));
        mesh->hosts[0].inbound_loss = 0;
        mesh_converge(mesh, 5000);
        for (size_t i = 1; i < mesh->count; i++)
            assert_int_equal(mesh->hosts[i].times_held_dead, 1); /* by the deaf one */
        mesh_destroy(mesh);
    }
}

TEST(samples_are_distinct_live_peers)
{
    struct mesh *mesh = mesh_create_converged(12, 12, 1);
    mesh_kill(mesh, 11);
    mesh_converge(mesh, 6000);
    for (size_t most = 0; most <= 12; most++) {
        size_t picks[12] = {0};
        for (int trial = 0; trial < 200; trial++) {
            const struct member *peers[12];
            size_t count = swim_sample(mesh_agent(mesh, 0), peers, most);
            assert_int_equal(count, MIN(most, 10));
            for (size_t i = 0; i < count; i++)
                for (size_t j = 0; j < i; j++)
                    assert_ptr_not_equal(peers[i], peers[j]);
            if (count > 0)
                picks[peers[0]->identity->address.ip[3]]++;
        }
        for (size_t i = 0; i < 12; i++)
            assert_int_equal(picks[i] > 0, most > 0 && i != 0 && i != 11);
    }
    mesh_destroy(mesh);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_joiner_and_its_cluster_know_each_other_at_once),
        cmocka_unit_test(hundreds_join_at_once_over_a_bad_network),
        cmocka_unit_test(an_idle_cluster_is_quiet),
        cmocka_unit_test(all_see_a_crash),
        cmocka_unit_test(last_words_delay_a_death_only_a_little),
        cmocka_unit_test(a_mass_failure_spreads_in_batches),
        cmocka_unit_test(the_last_survivor_learns_that_ports_are_refused),
        cmocka_unit_test(a_refusal_from_a_live_member_is_checked_and_cleared),
        cmocka_unit_test(a_leaver_is_heard_still_answers_and_may_rejoin),
        cmocka_unit_test(all_may_leave_together),
        cmocka_unit_test(a_left_member_expires_and_is_not_learnt_again),
        cmocka_unit_test(a_requested_probe_has_one_outcome),
        cmocka_unit_test(helpers_bridge_a_broken_path),
        cmocka_unit_test(a_helper_that_is_asked_too_much_refuses_and_stays_alive),
        cmocka_unit_test(a_short_pause_is_refuted),
        cmocka_unit_test(a_stalled_node_accuses_nobody_and_learns_that_it_was_held_dead),
        cmocka_unit_test(sick_nodes_kill_no_healthy_one),
        cmocka_unit_test(a_deaf_node_keeps_its_verdicts_to_itself),
        cmocka_unit_test(samples_are_distinct_live_peers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
