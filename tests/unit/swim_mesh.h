/* A seeded virtual network that drives real membership instances, a millisecond at a time. A host
 * is an address; tests start and stop agents on it, and set its faults directly. */
#pragma once

#include "gossip/swim/swim.h"
#include "tests/check.h"

enum {
    MESH_WHEEL_MS = 1 << 13, /* above the longest delay */
    MESH_MAX_TOKENS = 300,
};

struct mesh_packet {
    size_t from;
    size_t to;
    enum channel channel;
    bool is_refusal; /* of a connection from `to` to `from` */
    struct buf bytes;
};

typedef VEC(struct mesh_packet) mesh_packet_vec;

enum mesh_outcome {
    MESH_PENDING,
    MESH_ANSWERED,
    MESH_UNANSWERED,
};

struct mesh_host {
    struct mesh *mesh;
    struct link link;
    struct swim *swim; /* NULL while no agent runs */
    int64_t due_ms;
    mesh_packet_vec backlog;

    /* For the next start. */
    node_id id;
    uint32_t run;
    char name[32];
    bool transient;

    /* Faults. */
    bool powered_off; /* else, without an agent, it refuses connections */
    int side;         /* packets pass only within a side */
    double inbound_loss;
    double outbound_loss;
    int64_t lag_ms; /* added in both directions */
    int64_t paused_until_ms;

    /* What the agent has reported. */
    struct buf notices;
    size_t syncs;
    size_t changes;
    size_t presumed_dead;
    size_t presumed_dead_at_outcome;
    enum mesh_outcome outcomes[MESH_MAX_TOKENS];
    size_t packets_in;

    /* What others have held of this host's agent, while it ran. */
    size_t times_suspected;
    size_t times_held_dead;
};

struct mesh {
    struct member_pool *pool;
    struct mesh_host *hosts;
    size_t count;
    struct rng rng;
    int64_t now_ms;
    mesh_packet_vec wheel[MESH_WHEEL_MS];

    double loss;
    double duplication;
    int64_t jitter_ms;
    /* May change or empty a packet that is about to be delivered. */
    void (*tamper)(struct mesh *mesh, struct mesh_packet *packet);

    size_t bytes_sent;
    size_t packets_sent;
    size_t wake_ups;
    size_t decodes;
    size_t decoded_alive;
    VEC(const char *) reached;
};

/* No agent runs yet. */
struct mesh *mesh_create(size_t count, uint64_t seed);
/* The first `running` hosts run agents that know each other. */
struct mesh *mesh_create_converged(size_t count, size_t running, uint64_t seed);
void mesh_destroy(struct mesh *mesh);

/* With the next run, and the profile "NAME/RUN". */
void mesh_start(struct mesh *mesh, size_t index);
void mesh_join(struct mesh *mesh, size_t host, size_t seed);
void mesh_kill(struct mesh *mesh, size_t host);
void mesh_power_off(struct mesh *mesh, size_t host);
/* Kills it, and starts it with the peers that it had saved. */
void mesh_restart(struct mesh *mesh, size_t host);
/* For a request or a query. */
struct swim *mesh_agent(struct mesh *mesh, size_t index);

void mesh_run(struct mesh *mesh, int64_t duration_ms);
/* Until every agent holds just the running agents alive, with their profiles, and no others up.
 * Returns how long that took, and fails beyond the limit. */
int64_t mesh_converge(struct mesh *mesh, int64_t limit_ms);

/* NULL if the observer does not know the id that the subject has now. */
const struct member *mesh_view(const struct mesh *mesh, size_t observer, size_t subject);
/* -1 if unknown. */
int mesh_state(const struct mesh *mesh, size_t observer, size_t subject);
size_t mesh_count_notices(const struct mesh *mesh, size_t host, const char *text);
bool mesh_reached(const struct mesh *mesh, const char *branch);
