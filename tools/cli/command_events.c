/* events: what has changed, as JSON Lines. */
#include "tools/cli/commands.h"
#include "tools/cli/print.h"

#include <poll.h>
#include <stdio.h>
#include <unistd.h>

enum {
    DEFAULT_LAST = 1000,
    DEFAULT_LAST_TO_FOLLOW = 100,
    QUIET_MS = 2000, /* between looks at whether anybody still reads */
};

struct events_wish {
    bool follow;
    bool has_last;
    uint32_t last;
    char *after;
    string_vec types;
    string_vec jobs;
    string_vec nodes;
    string_vec users;
    string_vec queues;
    string_vec names;
};

#define FIELD(name) offsetof(struct events_wish, name)

const struct option events_options[] = {
    {"follow", NULL, "go on printing events as they happen", FIELD(follow), OPTION_FLAG,
     .letter = 'f'},
    {"last", "N", "begin with this many recent ones (1000; 100 with --follow)", FIELD(last),
     OPTION_COUNT, 0, INT32_MAX, FIELD(has_last), .letter = 'n'},
    {"after", "CURSOR", "begin after the event that has this \"cursor\"", FIELD(after),
     OPTION_TEXT},
    {"type", "TYPE", "only job, task, node, setting or agent, or such as job.finished",
     FIELD(types), OPTION_TEXTS},
    {"job", "ID", "only events of this job", FIELD(jobs), OPTION_TEXTS},
    {"node", "NAME", "only events that name this machine", FIELD(nodes), OPTION_TEXTS},
    {"user", "USER", "only events of this owner's jobs", FIELD(users), OPTION_TEXTS, .letter = 'u'},
    {"queue", "QUEUE", "only events of jobs in this queue, or below it", FIELD(queues),
     OPTION_TEXTS},
    {"name", "NAME", "only events of jobs of this name; * and ? are wildcards", FIELD(names),
     OPTION_TEXTS},
    {0},
};

static json_t *request_for(const struct events_wish *wish)
{
    json_t *request = json_pack("{s:s}", "op", "events");
    uint32_t last = wish->follow ? DEFAULT_LAST_TO_FOLLOW : DEFAULT_LAST;
    field_set_integer(request, "last", wish->has_last ? wish->last : last);
    field_set_text(request, "cursor", wish->after);
    field_set(request, "type", field_of_texts(&wish->types));
    field_set(request, "job", field_of_texts(&wish->jobs));
    field_set(request, "node", field_of_texts(&wish->nodes));
    field_set(request, "user", field_of_texts(&wish->users));
    field_set(request, "queue", field_of_texts(&wish->queues));
    field_set(request, "name", field_of_texts(&wish->names));
    field_set_integer(request, "timeout_ms", wish->follow ? QUIET_MS : 0);
    return request;
}

static bool print_events(const json_t *events, struct error *error)
{
    struct buf line = {0};
    for (size_t i = 0; i < json_array_size(events); i++) {
        buf_truncate(&line, 0);
        field_append_json(&line, json_array_get(events, i));
        puts(buf_text(&line));
    }
    buf_free(&line);
    return print_flush(error);
}

/* So that `shoal events --follow | grep -m 1 ...` ends without another event. */
static bool reader_has_gone(void)
{
    struct pollfd output = {STDOUT_FILENO};
    return poll(&output, 1, 0) > 0;
}

bool command_events(struct invocation *it, struct error *error)
{
    struct events_wish wish = {0};
    bool ok = arguments_apply_own(&it->arguments, &wish, error);
    if (ok && wish.after && wish.has_last)
        ok = error_input(error, "--after and --last each say where to begin: give only one");
    json_t *request = request_for(&wish);
    for (bool more = ok; more;) {
        json_t *page = client_ask(&it->client, json_incref(request),
                                  wish.follow ? ASK_WAIT : ASK_QUERY, error);
        ok = page && print_events(json_object_get(page, "events"), error);
        more = ok && (wish.follow || field_flag(page, "more")) && !reader_has_gone();
        json_object_set(request, "cursor", json_object_get(page, "cursor"));
        json_decref(page);
    }
    json_decref(request);
    options_free(events_options, &wish);
    return ok;
}
