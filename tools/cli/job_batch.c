#include "tools/cli/job_batch.h"

#include "gossip/base/text.h"
#include "node/api/job_options.h"
#include "node/api/request.h"
#include "node/core/core.h"
#include "node/files/directory_id.h"

#include <unistd.h>

enum {
    CHUNK_BYTES = 16 << 10, /* larger requests fragment the agent's heap, and cost it more */
    MAX_LINE_BYTES = MAX_REQUEST_BYTES - 8 * MAX_DIRECTORY_BYTES,
};

void job_batch_init(struct job_batch *batch)
{
    /* By $PWD where that is right, since a linked path is likelier to exist on other machines. */
    *batch = (struct job_batch){.directory = get_current_dir_name()};
}

void job_batch_free(struct job_batch *batch)
{
    free(batch->directory);
    free(batch->identified);
    free(batch->directory_id);
    buf_free(&batch->lines);
    capture_destroy(batch->capture);
    map_free(&batch->keys);
    job_graph_destroy(batch->graph);
    vec_free(&batch->places);
}

static bool complete_variable(char **variable, struct error *error)
{
    if (!**variable || **variable == '=')
        return error_input(error, "--env '%.64s' has no name: write NAME=VALUE or NAME", *variable);
    if (strchr(*variable, '='))
        return true;
    const char *value = getenv(*variable);
    if (!value)
        return error_input(error, "--env: %.64s is not set here: export it, or write %.64s=VALUE",
                           *variable, *variable);
    struct buf pair = {0};
    buf_printf(&pair, "%s=%s", *variable, value);
    free(*variable);
    *variable = buf_take_text(&pair);
    return true;
}

/* Without empty and "." parts. ".." stays, since what precedes it may be a link. */
static void append_path(struct buf *out, const char *path)
{
    while (*path) {
        size_t size = strcspn(path, "/");
        if (size > 1 || (size == 1 && *path != '.'))
            buf_printf(out, "/%.*s", (int)size, path);
        path += size + (path[size] == '/');
    }
}

static bool complete_directory(const char *directory, char **cwd, struct error *error)
{
    bool is_relative = !*cwd || **cwd != '/';
    if (!*cwd)
        return true;
    if (is_relative && !directory)
        return error_input(error, "this directory has been removed: give an absolute --cwd");
    struct buf path = {0};
    append_path(&path, is_relative ? directory : "");
    append_path(&path, *cwd);
    buf_append_string(&path, path.size ? "" : "/");
    free(*cwd);
    *cwd = buf_take_text(&path);
    return true;
}

bool job_batch_complete_job(const struct job_batch *batch, struct job_spec *spec,
                            struct error *error)
{
    vec_each (variable, &spec->env)
        if (!complete_variable(variable, error))
            return false;
    return complete_directory(batch->directory, &spec->cwd, error) &&
           job_options_finish(spec, error) && capture_check(spec, batch->directory, error);
}

static bool note_key(struct job_batch *batch, const char *text, struct error *error)
{
    struct key key = key_of_bytes(slice_of_string(text));
    if (map_get(&batch->keys, key))
        return error_input(
            error, "an earlier job has the idempotency key '%.64s': give each its own", text);
    map_put(&batch->keys, key, batch);
    return true;
}

/* NULL if the job has no directory here. Most jobs of a file have the same one. */
static const char *identify_directory(struct job_batch *batch, const struct job_spec *spec)
{
    const char *path = spec->cwd ? spec->cwd : batch->directory;
    if (path && (!batch->identified || strcmp(path, batch->identified) != 0)) {
        free(batch->identified);
        free(batch->directory_id);
        batch->identified = alloc_string(path);
        batch->directory_id = directory_id_of_path(path);
    }
    return path ? batch->directory_id : NULL;
}

bool job_batch_add(struct job_batch *batch, struct job_spec *spec, struct error *error)
{
    if (batch->count == MAX_BATCH_JOBS)
        return error_input(error, "one submission takes at most %d jobs: split the file",
                           MAX_BATCH_JOBS);
    if (!job_batch_complete_job(batch, spec, error) ||
        (spec->idempotency_key && !note_key(batch, spec->idempotency_key, error)) ||
        (batch->capture && !capture_job(batch->capture, spec, batch->directory, error)))
        return false;
    size_t before = batch->lines.size;
    json_t *object = job_options_write(spec);
    if (spec->input_digest)
        field_set_text(object, "input_digest", spec->input_digest);
    if (!batch->dry_run)
        field_set_text(object, "directory_id", identify_directory(batch, spec));
    if (spec->attached && !batch->dry_run) {
        field_set_flag(object, "attached", true);
        field_set_integer(object, "feed", spec->feed);
    }
    field_append_json(&batch->lines, object);
    json_decref(object);
    buf_append_string(&batch->lines, "\n");
    batch->count++;
    if (!batch->graph)
        batch->graph = job_graph_create();
    job_graph_add(batch->graph, spec);
    vec_push(&batch->places, batch->place);
    return batch->lines.size - before <= MAX_LINE_BYTES ||
           error_input(error, "the job's description is too large: put long arguments in a file");
}

static bool blame(const struct job_batch *batch, size_t job, struct error *error)
{
    struct job_place place = batch->places.items[job];
    if (place.line)
        error_prefix(error, "line %zu", place.line);
    if (place.file)
        error_prefix(error, "%s", place.file);
    return false;
}

bool job_batch_finish(struct job_batch *batch, struct error *error)
{
    size_t culprit;
    return !batch->graph || job_graph_check(batch->graph, &culprit, error) ||
           blame(batch, culprit, error);
}

/* Takes one request's worth of lines from `*rest`. */
static void write_request(const struct job_batch *batch, const char **rest, struct buf *request)
{
    buf_append_string(request, "{\"op\": \"submit\", \"jobs\": [");
    for (size_t count = 0; **rest && count < MAX_REQUEST_JOBS; count++) {
        size_t size = strcspn(*rest, "\n");
        if (count > 0 && request->size + size > CHUNK_BYTES)
            break;
        buf_append_string(request, count ? "," : "");
        buf_append(request, *rest, size);
        *rest += size + 1;
    }
    json_t *directory = field_of_text(batch->directory);
    buf_append_string(request, "], \"directory\": ");
    field_append_json(request, directory);
    json_decref(directory);
    buf_printf(request, ", \"more\": %s}\n", **rest ? "true" : "false");
}

json_t *job_batch_submit(const struct job_batch *batch, struct client *client, struct error *error)
{
    if (batch->capture && !capture_finish(batch->capture, error))
        return NULL;
    const char *rest = buf_text(&batch->lines);
    json_t *result = NULL;
    do {
        json_decref(result);
        struct buf request = {0};
        write_request(batch, &rest, &request);
        result = client_ask_line(client, buf_slice(&request), ASK_CHANGE, error);
        buf_free(&request);
    } while (result && *rest);
    return result;
}
