#include "tests/unit/swim_mesh.h"

#include <stdio.h>

enum {
    START_MS = 100000,
    PORT = 7946,
    CHECK_GAP_MS = 5,
};

static size_t index_of(const struct mesh_host *host)
{
    return (size_t)(host - host->mesh->hosts);
}

/* The first byte is ignored, which gives each host aliases. NULL for an address without a host. */
static struct mesh_host *host_at(const struct mesh *mesh, const struct address *address)
{
    size_t index = (size_t)address->ip[2] << 8 | address->ip[3];
    return index < mesh->count && address->port == PORT ? &mesh->hosts[index] : NULL;
}

static void post(struct mesh *mesh, struct mesh_packet packet, struct slice bytes)
{
    int64_t delay_ms = 1 + rng_between(&mesh->rng, 0, mesh->jitter_ms) +
                       mesh->hosts[packet.from].lag_ms + mesh->hosts[packet.to].lag_ms;
    assert_true(delay_ms < MESH_WHEEL_MS);
    buf_append(&packet.bytes, bytes.data, bytes.size);
    mesh_packet_vec *due = &mesh->wheel[(mesh->now_ms + delay_ms) % MESH_WHEEL_MS];
    vec_push(due, packet);
}

static bool passes(struct mesh *mesh, const struct mesh_host *from, const struct mesh_host *to)
{
    return from->side == to->side && !to->powered_off && !rng_chance(&mesh->rng, mesh->loss) &&
           !rng_chance(&mesh->rng, from->outbound_loss) &&
           !rng_chance(&mesh->rng, to->inbound_loss);
}

static void on_send(void *context, const struct address *address, enum channel channel,
                    struct slice message)
{
    struct mesh_host *from = context;
    struct mesh *mesh = from->mesh;
    assert_true(channel == CHANNEL_STREAM || message.size <= MAX_DATAGRAM_MESSAGE);
    mesh->bytes_sent += message.size;
    mesh->packets_sent++;
    struct mesh_host *to = host_at(mesh, address);
    if (!to)
        return;
    to->packets_in++;
    if (!passes(mesh, from, to))
        return;
    struct mesh_packet packet = {index_of(from), index_of(to), channel};
    post(mesh, packet, message);
    if (rng_chance(&mesh->rng, mesh->duplication))
        post(mesh, packet, message);
}

static void on_notice(void *context, enum notice_level level, const char *text)
{
    struct mesh_host *host = context;
    buf_printf(&host->notices, "%s: %s\n", level == NOTICE_WARNING ? "warning" : "info", text);
}

static void on_reach(void *context, const char *branch)
{
    struct mesh *mesh = ((struct mesh_host *)context)->mesh;
    vec_each (known, &mesh->reached)
        if (*known == branch)
            return;
    vec_push(&mesh->reached, branch);
}

static void on_changed(void *context, const struct member *member, const struct member *before)
{
    struct mesh_host *host = context;
    assert_non_null(host->swim);
    assert_ptr_equal(swim_find(host->swim, member->identity->id), member);
    assert_true(!before->identity || before->identity->id == member->identity->id);
    host->changes++;
    struct mesh_host *subject = host_at(host->mesh, &member->identity->address);
    if (!subject || !subject->swim || swim_self(subject->swim)->identity != member->identity ||
        !member_is_up(before) || before->state == member->state)
        return;
    subject->times_suspected += member->state == MEMBER_SUSPECT;
    subject->times_held_dead += member->state == MEMBER_DEAD;
}

static void on_probed(void *context, node_id id, uint64_t token, bool answered)
{
    struct mesh_host *host = context;
    assert_true(id != 0 && token < MESH_MAX_TOKENS);
    assert_int_equal(host->outcomes[token], MESH_PENDING);
    host->outcomes[token] = answered ? MESH_ANSWERED : MESH_UNANSWERED;
    host->presumed_dead_at_outcome = host->presumed_dead;
}

static void on_presumed_dead(void *context, node_id teller __attribute__((unused)))
{
    ((struct mesh_host *)context)->presumed_dead++;
}

static void on_synced(void *context, node_id peer __attribute__((unused)))
{
    ((struct mesh_host *)context)->syncs++;
}

static void *decode(void *context, struct slice bytes)
{
    struct mesh *mesh = context;
    mesh->decodes++;
    mesh->decoded_alive++;
    return alloc_text(bytes.data, bytes.size);
}

static void release(void *context, void *decoded)
{
    ((struct mesh *)context)->decoded_alive--;
    free(decoded);
}

struct mesh *mesh_create(size_t count, uint64_t seed)
{
    struct mesh *mesh = alloc_one(struct mesh);
    mesh->pool = member_pool_create((struct profile_decoder){mesh, decode, release});
    mesh->hosts = alloc_zeroed(count, sizeof(*mesh->hosts));
    mesh->count = count;
    mesh->rng.state = hash_mix(seed);
    mesh->now_ms = START_MS;
    mesh->jitter_ms = 1;
    for (size_t i = 0; i < count; i++) {
        struct mesh_host *host = &mesh->hosts[i];
        host->mesh = mesh;
        host->id = rng_next(&mesh->rng) | 1U << 20;
        snprintf(host->name, sizeof(host->name), "node%zu", i);
        host->link = (struct link){
            .address = {{10, 0, (uint8_t)(i >> 8), (uint8_t)i}, PORT, 4},
            .host = host,
            .send = on_send,
            .notice = on_notice,
            .reach = on_reach,
        };
    }
    return mesh;
}

struct mesh *mesh_create_converged(size_t count, size_t running, uint64_t seed)
{
    struct mesh *mesh = mesh_create(count, seed);
    for (size_t i = 0; i < running; i++)
        mesh_start(mesh, i);
    for (size_t i = 0; i < running; i++)
        for (size_t j = 0; j < running; j++)
            swim_introduce(mesh->hosts[i].swim, mesh->hosts[j].swim);
    return mesh;
}

static void free_packets(mesh_packet_vec *packets)
{
    vec_each (packet, packets)
        buf_free(&packet->bytes);
    vec_free(packets);
}

void mesh_destroy(struct mesh *mesh)
{
    for (size_t i = 0; i < mesh->count; i++) {
        mesh_kill(mesh, i);
        buf_free(&mesh->hosts[i].link.draft);
        buf_free(&mesh->hosts[i].notices);
    }
    for (size_t i = 0; i < MESH_WHEEL_MS; i++)
        free_packets(&mesh->wheel[i]);
    assert_int_equal(mesh->decoded_alive, 0);
    member_pool_destroy(mesh->pool);
    vec_free(&mesh->reached);
    free(mesh->hosts);
    free(mesh);
}

void mesh_start(struct mesh *mesh, size_t index)
{
    struct mesh_host *host = &mesh->hosts[index];
    assert_null(host->swim);
    host->powered_off = false;
    host->link.self = host->id;
    host->link.rng.state = rng_next(&mesh->rng);
    host->link.time.now_ms = mesh->now_ms;
    char profile[64];
    snprintf(profile, sizeof(profile), "%s/%u", host->name, ++host->run);
    struct swim_config config = {host->run, host->name, host->transient, slice_of_string(profile)};
    struct swim_listener listener = {host, on_changed, on_probed, on_presumed_dead, on_synced};
    host->swim = swim_create(&host->link, mesh->pool, &config, listener);
    host->due_ms = swim_next_tick_ms(host->swim);
}

void mesh_join(struct mesh *mesh, size_t host, size_t seed)
{
    mesh_start(mesh, host);
    swim_set_seeds(mesh_agent(mesh, host), &mesh->hosts[seed].link.address, 1);
}

void mesh_kill(struct mesh *mesh, size_t host)
{
    swim_destroy(mesh->hosts[host].swim);
    mesh->hosts[host].swim = NULL;
    free_packets(&mesh->hosts[host].backlog);
}

void mesh_power_off(struct mesh *mesh, size_t host)
{
    mesh_kill(mesh, host);
    mesh->hosts[host].powered_off = true;
}

void mesh_restart(struct mesh *mesh, size_t host)
{
    struct buf saved = {0};
    swim_save(mesh_agent(mesh, host), &saved);
    mesh_kill(mesh, host);
    mesh_start(mesh, host);
    swim_restore(mesh_agent(mesh, host), buf_slice(&saved));
    buf_free(&saved);
}

struct swim *mesh_agent(struct mesh *mesh, size_t index)
{
    struct mesh_host *host = &mesh->hosts[index];
    assert_non_null(host->swim);
    host->link.time.now_ms = host->due_ms = mesh->now_ms;
    return host->swim;
}

static void hand_over(struct mesh *mesh, struct mesh_packet *packet)
{
    struct swim *swim = mesh_agent(mesh, packet->to);
    if (packet->is_refusal) {
        swim_port_refused(swim, &mesh->hosts[packet->from].link.address);
        return;
    }
    if (mesh->tamper)
        mesh->tamper(mesh, packet);
    struct message message;
    if (message_open(buf_slice(&packet->bytes), &message))
        swim_receive(swim, &message);
}

static void deliver(struct mesh *mesh, struct mesh_packet packet)
{
    struct mesh_host *to = &mesh->hosts[packet.to];
    if (to->swim && to->paused_until_ms > mesh->now_ms) {
        vec_push(&to->backlog, packet);
        return;
    }
    if (to->swim)
        hand_over(mesh, &packet);
    else if (packet.channel == CHANNEL_STREAM && !to->powered_off && !packet.is_refusal)
        post(mesh, (struct mesh_packet){packet.to, packet.from, .is_refusal = true},
             (struct slice){0});
    buf_free(&packet.bytes);
}

/* After a pause the timers run before the backlog is read, which is the harder order. */
static void step_host(struct mesh *mesh, struct mesh_host *host)
{
    if (host->due_ms <= mesh->now_ms) {
        host->link.time.now_ms = mesh->now_ms;
        mesh->wake_ups += swim_next_tick_ms(host->swim) <= mesh->now_ms;
        swim_tick(host->swim);
        host->due_ms = swim_next_tick_ms(host->swim);
        assert_true(host->due_ms > mesh->now_ms);
    }
    vec_each (packet, &host->backlog)
        deliver(mesh, *packet);
    host->backlog.count = 0;
}

void mesh_run(struct mesh *mesh, int64_t duration_ms)
{
    for (int64_t end_ms = mesh->now_ms + duration_ms; mesh->now_ms < end_ms; mesh->now_ms++) {
        mesh_packet_vec *due = &mesh->wheel[mesh->now_ms % MESH_WHEEL_MS];
        vec_each (packet, due)
            deliver(mesh, *packet);
        if (due->count > 0)
            vec_free(due);
        for (struct mesh_host *host = mesh->hosts; host < mesh->hosts + mesh->count; host++)
            if (host->swim && (host->due_ms <= mesh->now_ms || host->backlog.count > 0) &&
                host->paused_until_ms <= mesh->now_ms)
                step_host(mesh, host);
    }
}

static bool is_member(const struct mesh_host *host)
{
    return host->swim && member_is_up(swim_self(host->swim));
}

static bool sees_all(const struct mesh *mesh, const struct mesh_host *observer, size_t members)
{
    if (swim_peer_count(observer->swim) + is_member(observer) != members)
        return false;
    for (size_t i = 0; i < mesh->count; i++) {
        if (!is_member(&mesh->hosts[i]))
            continue;
        const struct member *truth = swim_self(mesh->hosts[i].swim);
        const struct member *view = swim_find(observer->swim, truth->identity->id);
        if (!view || view->identity != truth->identity || view->state != MEMBER_ALIVE ||
            view->profile != truth->profile)
            return false;
    }
    return true;
}

int64_t mesh_converge(struct mesh *mesh, int64_t limit_ms)
{
    size_t members = 0;
    for (size_t i = 0; i < mesh->count; i++)
        members += is_member(&mesh->hosts[i]);
    int64_t started_ms = mesh->now_ms;
    /* It ends when every host in turn has been content at one instant. */
    for (size_t at = 0, content = 0; content < mesh->count;) {
        if (!mesh->hosts[at].swim || sees_all(mesh, &mesh->hosts[at], members)) {
            at = (at + 1) % mesh->count;
            content++;
        } else if (mesh->now_ms - started_ms < limit_ms) {
            mesh_run(mesh, CHECK_GAP_MS);
            content = 0;
        } else {
            fail_msg("after %lld ms, host %zu of %zu has %zu peers up, among %zu members",
                     (long long)limit_ms, at, mesh->count, swim_peer_count(mesh->hosts[at].swim),
                     members);
        }
    }
    return mesh->now_ms - started_ms;
}

const struct member *mesh_view(const struct mesh *mesh, size_t observer, size_t subject)
{
    return swim_find(mesh->hosts[observer].swim, mesh->hosts[subject].id);
}

int mesh_state(const struct mesh *mesh, size_t observer, size_t subject)
{
    const struct member *member = mesh_view(mesh, observer, subject);
    return member ? member->state : -1;
}

size_t mesh_count_notices(const struct mesh *mesh, size_t host, const char *text)
{
    size_t count = 0;
    for (const char *at = buf_text(&mesh->hosts[host].notices); (at = strstr(at, text)); at++)
        count++;
    return count;
}

bool mesh_reached(const struct mesh *mesh, const char *branch)
{
    vec_each (known, &mesh->reached)
        if (strstr(*known, branch))
            return true;
    return false;
}
