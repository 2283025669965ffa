#include "node/api/protocol.h"

#include "gossip/base/units.h"
#include "node/api/index_list.h"

#include <inttypes.h>

const char *const output_stream_names[OUTPUT_STREAM_COUNT] = {"stdout", "stderr"};

bool target_parse(const char *text, struct target *target, struct error *error)
{
    const char *start = text + strspn(text, " \t\r\n");
    size_t id_size = strcspn(start, ": \t\r\n");
    char *id = alloc_text(start, id_size);
    const char *rest = start + id_size;
    *target = (struct target){.has_index = *rest == ':'};
    bool ok =
        job_id_parse(id, &target->job) && (target->has_index || rest[strspn(rest, " \t\r\n")] == 0);
    free(id);
    if (!ok)
        return error_missing(error, ERROR_INPUT,
                             "'%.64s' is not a job id: ids look like k3f9x2m1q7-12, and "
                             "'shoal jobs --all' lists them",
                             text);
    int64_t index = 0;
    if (target->has_index && !units_parse_integer(rest + 1, 0, MAX_TASK_INDEX, &index, error))
        return error_prefix(error, "the index in '%.64s'", text);
    target->index = (uint32_t)index;
    return true;
}

json_t *target_to_json(const struct target *target)
{
    struct job_id_text id = job_id_format(target->job);
    return target->has_index ? json_sprintf("%s:%" PRIu32, id.text, target->index)
                             : json_string(id.text);
}

json_t *locator_to_json(struct locator locator)
{
    return json_sprintf("%" PRIx32 ".%" PRIx64 ".%" PRIx32 ".%" PRIx64, locator.round.term.number,
                        locator.round.term.steward, locator.round.n, locator.holder);
}

json_t *job_cursor_to_json(struct job_cursor cursor)
{
    return json_sprintf("%" PRIx64 ".%" PRIx64 ".%" PRIx32, cursor.time_us, cursor.id.stream,
                        cursor.id.seq);
}
