#include "node/api/output_note.h"

static void write_query_id(struct buf *out, struct query_id id)
{
    write_u64(out, id.agent_run);
    write_u64(out, id.call);
    write_u64(out, id.number);
}

static struct query_id read_query_id(struct reader *in)
{
    struct query_id id;
    id.agent_run = read_u64(in);
    id.call = read_u64(in);
    id.number = read_u64(in);
    return id;
}

void write_output_query(struct buf *out, const struct output_query *query)
{
    write_u64(out, NOTE_OUTPUT_QUERY);
    write_query_id(out, query->id);
    write_attempt_id(out, &query->attempt);
    for (size_t i = 0; i < OUTPUT_STREAM_COUNT; i++)
        write_i64(out, query->offsets[i]);
}

struct output_query read_output_query(struct reader *in)
{
    struct output_query query;
    query.id = read_query_id(in);
    query.attempt = read_attempt_id(in);
    for (size_t i = 0; i < OUTPUT_STREAM_COUNT; i++)
        query.offsets[i] = read_i64(in);
    return query;
}

struct output_answer read_output_answer(struct reader *in)
{
    struct output_answer answer;
    answer.id = read_query_id(in);
    for (size_t i = 0; i < OUTPUT_STREAM_COUNT; i++)
        answer.chunks[i] = read_bytes(in);
    answer.more = read_bool(in);
    answer.failure = read_bytes(in);
    return answer;
}

void output_query_serve(const char *data_dir, const struct output_query *query, struct buf *out)
{
    write_u64(out, NOTE_OUTPUT_ANSWER);
    write_query_id(out, query->id);
    struct error error;
    bool failed = false;
    bool more = false;
    for (enum output_stream stream = 0; stream < OUTPUT_STREAM_COUNT; stream++) {
        struct buf chunk = {0};
        uint64_t offset = (uint64_t)query->offsets[stream];
        uint64_t size = 0;
        if (query->offsets[stream] >= 0 && !failed)
            failed = output_read(data_dir, &query->attempt, stream, offset, OUTPUT_CHUNK_BYTES,
                                 &chunk, &size, &error) == OUTPUT_FAILED;
        more = more || (chunk.size > 0 && offset + chunk.size < size);
        write_bytes(out, buf_slice(&chunk));
        buf_free(&chunk);
    }
    write_bool(out, more);
    write_bytes(out, slice_of_string(failed ? error.text : ""));
}
