/* Ranking and the choice of stewards, in random clusters. */
#include "match/place/rank.h"
#include "tests/check.h"
#include "tests/unit/draw.h"

enum {
    SEEDS = 300,
    MEMBERS = 24,
    JOB_CPUS = 2,
};

struct host_facts {
    struct identity identity;
    struct profile profile;
    struct member_offer offer;
    struct machine machine;
    int64_t speed; /* the job requires it above 0, and prefers it */
};

struct cluster {
    struct class_pool *pool;
    const struct job_class *class;
    struct host_facts facts[MEMBERS];
    struct member members[MEMBERS];
    struct basic_use used[MEMBERS];
    struct cluster_view view;
};

static void draw_member(struct rng *rng, struct cluster *cluster, size_t slot)
{
    struct host_facts *facts = &cluster->facts[slot];
    *facts = (struct host_facts){
        .identity.id = rng_next(rng),
        .profile.decoded = &facts->offer,
        .offer.machine = &facts->machine,
        .machine = {attrs_create(), .serial = class_pool_next_serial(cluster->pool)},
    };
    facts->identity.transient = rng_chance(rng, 0.3);
    facts->offer.ailing = rng_chance(rng, 0.1);
    facts->machine.capacity.cpus = (uint32_t)rng_below(rng, 9);
    facts->speed = rng_between(rng, 0, 3);
    attrs_set_integer(facts->machine.attrs, "speed", facts->speed);
    cluster->used[slot] = (struct basic_use){(uint32_t)rng_below(rng, 5)};
    struct member *member = &cluster->members[slot];
    *member = (struct member){rng_chance(rng, 0.9) ? &facts->identity : NULL};
    member->profile = rng_chance(rng, 0.9) ? &facts->profile : NULL;
    member->state = rng_chance(rng, 0.7) ? MEMBER_ALIVE : rng_below(rng, MEMBER_LEFT + 1);
}

static void draw_cluster(struct rng *rng, struct cluster *cluster)
{
    struct job_spec spec = {.owner = "ann", .cpus = JOB_CPUS};
    spec.require = (string_vec){(char *[]){"speed > 0"}, 1};
    spec.prefer = (string_vec){(char *[]){"speed"}, 1};
    cluster->pool = class_pool_create();
    cluster->class = class_intern(cluster->pool, &spec, 0);
    for (size_t slot = 0; slot < MEMBERS; slot++)
        draw_member(rng, cluster, slot);
    cluster->view = (struct cluster_view){cluster->members, MEMBERS, cluster->used, MEMBERS};
}

static void cluster_free(struct cluster *cluster)
{
    for (size_t slot = 0; slot < MEMBERS; slot++)
        attrs_destroy(cluster->facts[slot].machine.attrs);
    class_release(cluster->pool, cluster->class);
    class_pool_destroy(cluster->pool);
}

/* -1 for a member that cannot run the job at all. */
static int64_t room_of(const struct cluster *cluster, size_t slot)
{
    const struct host_facts *facts = &cluster->facts[slot];
    const struct member *member = &cluster->members[slot];
    int64_t cpus = facts->machine.capacity.cpus;
    if (!member->identity || !member->profile || member->state >= MEMBER_DEAD ||
        facts->speed == 0 || cpus < JOB_CPUS)
        return -1;
    if (member->state == MEMBER_SUSPECT || facts->offer.ailing)
        return 0;
    return MAX(cpus - cluster->used[slot].cpus, 0) / JOB_CPUS;
}

static bool is_better(const struct cluster *cluster, size_t a, size_t b, uint64_t job_hash)
{
    const struct host_facts *facts = cluster->facts;
    if (facts[a].speed != facts[b].speed)
        return facts[a].speed > facts[b].speed;
    return rendezvous(job_hash, facts[a].identity.id) > rendezvous(job_hash, facts[b].identity.id);
}

static void check_place(uint64_t seed, const struct cluster *cluster, const candidate_vec *all,
                        size_t slot)
{
    int64_t room = room_of(cluster, slot);
    size_t place = 0;
    for (size_t other = 0; other < MEMBERS; other++) {
        int64_t other_room = room_of(cluster, other);
        if (other_room >= 0)
            place += (other_room > 0) != (room > 0) ? other_room > 0
                                                    : is_better(cluster, other, slot, seed);
    }
    assert_for_seed(seed, place < all->count &&
                              all->items[place].member == &cluster->members[slot] &&
                              all->items[place].room == room);
}

TEST(the_best_few_are_the_head_of_the_whole_ranking)
{
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct cluster cluster;
        draw_cluster(&(struct rng){seed}, &cluster);
        candidate_vec all = rank_all(&cluster.view, cluster.class, seed);
        size_t matching = 0;
        size_t with_room = 0;
        for (size_t slot = 0; slot < MEMBERS; slot++) {
            matching += room_of(&cluster, slot) >= 0;
            with_room += room_of(&cluster, slot) > 0;
            if (room_of(&cluster, slot) >= 0)
                check_place(seed, &cluster, &all, slot);
        }
        assert_for_seed(seed, all.count == matching);
        for (size_t most = 0; most <= MEMBERS; most++) {
            candidate_vec best = rank_best(&cluster.view, cluster.class, seed, most);
            assert_for_seed(seed, best.count == MIN(most, with_room));
            for (size_t i = 0; i < best.count; i++)
                assert_for_seed(seed, best.items[i].member == all.items[i].member);
            vec_free(&best);
        }
        vec_free(&all);
        cluster_free(&cluster);
    }
}

static uint64_t expected_rank(const struct cluster *cluster, const struct rivalry *rivalry)
{
    size_t self = (size_t)(rivalry->self.member - cluster->members);
    uint64_t room = 0;
    for (size_t slot = 0; slot < MEMBERS; slot++) {
        bool is_rival = rivalry->by_score_alone
                            ? cluster->facts[slot].speed > cluster->facts[self].speed
                            : is_better(cluster, slot, self, rivalry->job_hash);
        if (is_rival && room_of(cluster, slot) > 0)
            room += MIN((uint64_t)room_of(cluster, slot), rivalry->tasks);
    }
    return room / rivalry->tasks;
}

TEST(a_rank_counts_the_room_of_better_machines)
{
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct rng rng = {seed};
        struct cluster cluster;
        draw_cluster(&rng, &cluster);
        candidate_vec best = rank_best(&cluster.view, cluster.class, seed, MEMBERS);
        for (size_t place = 0; place < best.count; place++) {
            struct rivalry rivalry = {cluster.class, seed, best.items[place], false, 1};
            assert_for_seed(seed, rank_among_rivals(&cluster.view, &rivalry, MEMBERS) == place);
            rivalry.by_score_alone = rng_chance(&rng, 0.5);
            rivalry.tasks = 1 + rng_below(&rng, 6);
            uint64_t enough = rng_below(&rng, 8);
            assert_for_seed(seed, rank_among_rivals(&cluster.view, &rivalry, enough) ==
                                      MIN(expected_rank(&cluster, &rivalry), enough));
        }
        vec_free(&best);
        cluster_free(&cluster);
    }
}

TEST(waiting_only_lets_more_in)
{
    assert_int_equal(rank_allowed_after(-1), 0);
    assert_int_equal(rank_allowed_after(0), 0);
    for (int64_t waited_ms = 0; waited_ms < 60000; waited_ms += 37)
        assert_true(rank_allowed_after(waited_ms) <= rank_allowed_after(waited_ms + 37));
    assert_true(rank_allowed_after(60000) > 10000);
}

static bool suspect_outranks(uint64_t seed, const struct cluster *cluster,
                             const struct member *steward)
{
    for (size_t slot = 0; slot < MEMBERS; slot++) {
        const struct member *member = &cluster->members[slot];
        if (member->identity && member->state == MEMBER_SUSPECT &&
            !(member->profile && cluster->facts[slot].offer.ailing) &&
            steward_weight(member, seed, 0) > steward_weight(steward, seed, 0))
            return true;
    }
    return false;
}

static void check_steward(uint64_t seed, const struct cluster *cluster,
                          const struct member *steward)
{
    for (size_t slot = 0; slot < MEMBERS; slot++) {
        const struct member *member = &cluster->members[slot];
        if (!member->identity)
            continue;
        bool is_able = member->state == MEMBER_ALIVE &&
                       !(member->profile && cluster->facts[slot].offer.ailing);
        assert_for_seed(seed, can_steward(member) == is_able);
        assert_for_seed(seed, rank_is_steward(&cluster->view, seed, member) ==
                                  (member == steward && !suspect_outranks(seed, cluster, steward)));
        if (is_able)
            assert_for_seed(seed,
                            steward && steward->identity->transient <= member->identity->transient);
    }
}

TEST(a_steward_changes_only_when_it_goes)
{
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct rng rng = {seed};
        struct cluster cluster;
        draw_cluster(&rng, &cluster);
        for (const struct member *steward = rank_steward(&cluster.view, seed); steward;) {
            struct member *gone = &cluster.members[rng_below(&rng, MEMBERS)];
            gone->state = MEMBER_DEAD;
            const struct member *heir = rank_steward(&cluster.view, seed);
            assert_for_seed(seed, (heir == steward) == (gone != steward));
            check_steward(seed, &cluster, heir);
            steward = heir;
        }
        cluster_free(&cluster);
    }
}

TEST(stewardships_are_spread_evenly_even_over_similar_ids)
{
    enum {
        JOBS_EACH = 1000
    };
    struct identity identities[MEMBERS];
    struct member members[MEMBERS];
    for (size_t slot = 0; slot < MEMBERS; slot++) {
        identities[slot] = (struct identity){slot + 1};
        members[slot] = (struct member){&identities[slot]};
    }
    size_t counts[MEMBERS] = {0};
    for (uint32_t seq = 1; seq <= MEMBERS * JOBS_EACH; seq++)
        counts[rank_steward(&(struct cluster_view){members, MEMBERS}, hash_pair(7, seq)) -
               members]++;
    for (size_t slot = 0; slot < MEMBERS; slot++)
        assert_in_range(counts[slot], JOBS_EACH * 85 / 100, JOBS_EACH * 115 / 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_best_few_are_the_head_of_the_whole_ranking),
        cmocka_unit_test(a_rank_counts_the_room_of_better_machines),
        cmocka_unit_test(waiting_only_lets_more_in),
        cmocka_unit_test(a_steward_changes_only_when_it_goes),
        cmocka_unit_test(stewardships_are_spread_evenly_even_over_similar_ids),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
