#include "node/service/handlers/output_serving.h"

#include "node/service/handlers/attach.h"

/* A query that is being answered from this machine's disk. */
struct serving {
    struct service *service;
    char *data_dir; /* a copy, since a thread that hangs outlives the service */
    node_id asker;
    struct output_query query;
    output_answer_fn *take_answer; /* NULL if the asker is a peer */
    struct buf note;
};

static struct key key_of_query(node_id asker, struct query_id id)
{
    return (struct key){hash_pair(asker, id.agent_run), hash_pair(id.call, id.number)};
}

static void read_from_disk(void *data)
{
    struct serving *serving = data;
    output_query_serve(serving->data_dir, &serving->query, &serving->note);
}

/* The last of an attempt's output counts as read when it is sent, since no later query follows. */
static void send_answer(void *data)
{
    struct serving *serving = data;
    struct service *service = serving->service;
    const struct output_query *query = &serving->query;
    map_remove(&service->output_reads, key_of_query(serving->asker, query->id));
    if (query->consume) {
        struct reader in = {buf_slice(&serving->note)};
        read_u64(&in);
        struct output_answer answer = read_output_answer(&in);
        struct relay read = {RELAY_READ, query->attempt};
        for (size_t i = 0; i < OUTPUT_STREAM_COUNT; i++)
            read.offsets[i] = (uint64_t)MAX(query->offsets[i], 0) +
                              (query->is_over && !answer.more ? answer.chunks[i].size : 0);
        relay_to_runner(service, &read);
    }
    if (serving->take_answer)
        serving->take_answer(service, serving->asker, query->id, buf_slice(&serving->note));
    else
        service_send_note(service, serving->asker, &serving->note);
}

static void destroy_serving(void *data)
{
    struct serving *serving = data;
    free(serving->data_dir);
    buf_free(&serving->note);
    free(serving);
}

static struct background_call *serve(struct service *service, node_id asker,
                                     struct output_query query, output_answer_fn *take_answer)
{
    static const struct background_call_kind kind = {"output", read_from_disk, send_answer,
                                                     destroy_serving};
    struct serving serving = {service, alloc_string(service->data_dir), asker, query, take_answer};
    return background_call_start(service->background, &kind, alloc_copy(&serving, sizeof(serving)));
}

struct background_call *output_serve_self(struct service *service, struct output_query query,
                                          output_answer_fn *take_answer)
{
    return serve(service, background_self(service->background), query, take_answer);
}

/* A peer repeats its query until it has an answer, which must not add to a slow disk's work. */
void output_serve_peer(struct service *service, node_id asker, struct output_query query)
{
    struct key key = key_of_query(asker, query.id);
    struct background_call *read =
        map_get(&service->output_reads, key) ? NULL : serve(service, asker, query, NULL);
    if (read)
        map_put(&service->output_reads, key, read);
}
