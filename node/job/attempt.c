#include "node/job/attempt.h"

#include <ctype.h>
#include <stdio.h>

static const char DIGITS[] = "0123456789abcdefghjkmnpqrstvwxyz";
enum {
    DIGIT_BITS = 5,
    STREAM_DIGITS = STREAM_ID_BITS / DIGIT_BITS
};

struct job_id_text job_id_format(job_id id)
{
    struct job_id_text out;
    for (int i = 0; i < STREAM_DIGITS; i++)
        out.text[i] = DIGITS[id.stream >> (DIGIT_BITS * (STREAM_DIGITS - 1 - i)) & 31];
    snprintf(out.text + STREAM_DIGITS, sizeof(out.text) - STREAM_DIGITS, "-%u", id.seq);
    return out;
}

/* Base 32 leaves out the letters that look like digits, so those are read as the digits. */
static int digit_value(char typed)
{
    int letter = tolower((unsigned char)typed);
    if (letter == 'o')
        return 0;
    if (letter == 'i' || letter == 'l')
        return 1;
    const char *digit = letter ? strchr(DIGITS, letter) : NULL;
    return digit ? (int)(digit - DIGITS) : -1;
}

bool job_id_parse(const char *text, job_id *id)
{
    uint64_t stream = 0;
    for (int i = 0; i < STREAM_DIGITS; i++) {
        int value = digit_value(*text++);
        if (value < 0)
            return false;
        stream = stream << DIGIT_BITS | (uint64_t)value;
    }
    if (*text++ != '-')
        return false;
    uint64_t seq = 0;
    for (; isdigit((unsigned char)*text) && seq <= UINT32_MAX; text++)
        seq = 10 * seq + (uint64_t)(*text - '0');
    *id = (job_id){stream, (uint32_t)seq};
    return *text == '\0' && stream != 0 && seq != 0 && seq <= UINT32_MAX;
}

int term_compare(struct term a, struct term b)
{
    return a.number != b.number ? COMPARE(a.number, b.number) : COMPARE(a.steward, b.steward);
}

int round_id_compare(struct round_id a, struct round_id b)
{
    int order = term_compare(a.term, b.term);
    return order ? order : COMPARE(a.n, b.n);
}

struct key attempt_id_key(const struct attempt_id *id)
{
    uint64_t term = hash_pair(id->round.term.steward, id->round.term.number);
    return (struct key){hash_pair(hash_pair(id->job.stream, term), id->round.n),
                        (uint64_t)id->job.seq << 32 | id->task};
}

bool attempt_succeeded(const struct attempt_end *end)
{
    return end->ending == ENDING_EXITED && end->exit_code == 0 && end->signal == 0;
}

bool attempt_failed(const struct attempt_end *end)
{
    if (end->ending == ENDING_EXITED)
        return !attempt_succeeded(end);
    return end->ending == ENDING_TIMED_OUT || end->ending == ENDING_CANNOT_START ||
           end->ending == ENDING_OUT_OF_MEMORY || end->ending == ENDING_FILES;
}

const char *ending_name(enum ending ending)
{
    static const char *const names[ENDING_COUNT] = {
        [ENDING_EXITED] = "exited",
        [ENDING_TIMED_OUT] = "timed-out",
        [ENDING_CANNOT_START] = "cannot-start",
        [ENDING_CANCELLED] = "cancelled",
        [ENDING_SUPERSEDED] = "superseded",
        [ENDING_AGENT_LEFT] = "agent-left",
        [ENDING_VANISHED] = "vanished",
        [ENDING_UNSTARTED] = "unstarted",
        [ENDING_PREEMPTED] = "preempted",
        [ENDING_OUT_OF_MEMORY] = "out-of-memory",
        [ENDING_FILES] = "files",
    };
    return ending < ENDING_COUNT ? names[ending] : "unknown";
}

/* The stored forms. */

const struct schema_field JOB_ID_SCHEMA[] = {
    VALUE_FIELD(job_id, stream, .most = MAX_STREAM_ID),
    VALUE_FIELD(job_id, seq),
    {0},
};

const struct schema_field ROUND_ID_SCHEMA[] = {
    VALUE_FIELD(struct round_id, term.number),
    VALUE_FIELD(struct round_id, term.steward),
    VALUE_FIELD(struct round_id, n),
    {0},
};

static const struct schema_field ATTEMPT_ID[] = {
    NESTED_FIELD(struct attempt_id, job, JOB_ID_SCHEMA),
    VALUE_FIELD(struct attempt_id, task),
    NESTED_FIELD(struct attempt_id, round, ROUND_ID_SCHEMA),
    {0},
};

/* The digest of the outputs has two places. The first release knows only the first, and takes any
 * digest there for pending output. So the digest of delivered outputs goes in the second. */
static void write_pending_digest(struct buf *out, const void *owner)
{
    const struct attempt_end *end = owner;
    size_t size = attempt_has_pending_output(end) ? DIGEST_BYTES : 0;
    write_bytes(out, (struct slice){end->output_pack.bytes, size});
}

static void write_delivered_digest(struct buf *out, const void *owner)
{
    const struct attempt_end *end = owner;
    size_t size = end->delivery == DELIVERY_DONE ? DIGEST_BYTES : 0;
    write_bytes(out, (struct slice){end->output_pack.bytes, size});
}

static bool read_digest(struct reader *in, struct attempt_end *end)
{
    struct slice bytes = read_bytes(in);
    if (bytes.size == DIGEST_BYTES)
        memcpy(end->output_pack.bytes, bytes.data, DIGEST_BYTES);
    return bytes.size == DIGEST_BYTES;
}

static void read_pending_digest(struct reader *in, void *owner)
{
    struct attempt_end *end = owner;
    end->delivery = read_digest(in, end) ? DELIVERY_PENDING : DELIVERY_NONE;
}

static void read_delivered_digest(struct reader *in, void *end)
{
    read_digest(in, end);
}

const struct schema_field END_HEAD_SCHEMA[] = {
    VALUE_FIELD(struct attempt_end, ending, .most = ENDING_COUNT - 1),
    VALUE_FIELD(struct attempt_end, exit_code),
    VALUE_FIELD(struct attempt_end, signal),
    VALUE_FIELD(struct attempt_end, started_us),
    VALUE_FIELD(struct attempt_end, elapsed_us),
    VALUE_FIELD(struct attempt_end, cpu_us),
    VALUE_FIELD(struct attempt_end, peak_memory_kib),
    VALUE_FIELD(struct attempt_end, detail),
    CUSTOM_FIELD(write_pending_digest, read_pending_digest),
    {0},
};

const struct schema_field END_TAIL_SCHEMA[] = {
    VALUE_FIELD(struct attempt_end, hindrance, .most = HINDRANCE_COUNT - 1, .is_optional = true),
    VALUE_FIELD(struct attempt_end, scratch),
    VALUE_FIELD(struct attempt_end, has_leftovers),
    VALUE_FIELD(struct attempt_end, delivery, .most = DELIVERY_STATE_COUNT - 1),
    CUSTOM_FIELD(write_delivered_digest, read_delivered_digest),
    VALUE_FIELD(struct attempt_end, kept_aside),
    VALUE_FIELD(struct attempt_end, stream_bytes[0], .repeat = 3),
    {0},
};

static void write_extra_demand(struct buf *out, const void *assignment)
{
    write_extra_resources(out, &((const struct assignment *)assignment)->demand);
}

static void read_extra_demand(struct reader *in, void *assignment)
{
    read_extra_resources(in, &((struct assignment *)assignment)->demand);
}

static const struct schema_field ASSIGNMENT[] = {
    NESTED_FIELD(struct assignment, id, ATTEMPT_ID),
    VALUE_FIELD(struct assignment, number),
    VALUE_FIELD(struct assignment, demand.cpus),
    VALUE_FIELD(struct assignment, demand.memory_mib),
    CUSTOM_FIELD(write_extra_demand, read_extra_demand),
    VALUE_FIELD(struct assignment, gpus),
    {0},
};

void write_attempt_id(struct buf *out, const struct attempt_id *id)
{
    schema_write(out, ATTEMPT_ID, id);
}

struct attempt_id read_attempt_id(struct reader *in)
{
    struct attempt_id id = {0};
    schema_read(in, ATTEMPT_ID, &id);
    return id;
}

void write_attempt_end(struct buf *out, const struct attempt_end *end)
{
    schema_write(out, END_HEAD_SCHEMA, end);
    schema_write(out, END_TAIL_SCHEMA, end);
}

void read_attempt_end(struct reader *in, struct attempt_end *end)
{
    *end = (struct attempt_end){0};
    schema_read(in, END_HEAD_SCHEMA, end);
    schema_read(in, END_TAIL_SCHEMA, end);
}

void write_assignment(struct buf *out, const struct assignment *assignment)
{
    schema_write(out, ASSIGNMENT, assignment);
}

struct assignment read_assignment(struct reader *in)
{
    struct assignment assignment = {0};
    schema_read(in, ASSIGNMENT, &assignment);
    return assignment;
}
