#include "node/runner/audience.h"

#include "node/io/clock.h"

enum {
    MIN_PATIENCE_MS = 5000,
    /* A reader that has gone is remembered, so that the job's next tasks need not wait for it. */
    REMEMBER_MS = 10 * 60 * 1000,
};

int64_t audience_patience_ms(const struct task_request *request)
{
    return MAX(request->lease_ms, MIN_PATIENCE_MS);
}

struct audience *audience_obtain(struct map *audiences, const struct task_request *request)
{
    job_id job = request->assignment.id.job;
    struct audience *audience = map_get(audiences, record_id_key(job));
    if (!audience) {
        audience = alloc_one(struct audience);
        *audience = (struct audience){job, .patience_ms = audience_patience_ms(request),
                                      .asked_ms = clock_now_ms()};
        map_put(audiences, record_id_key(job), audience);
    }
    audience->references++;
    return audience;
}

void audience_release(struct audience *audience)
{
    if (audience)
        audience->references--;
}

bool audience_is_present(const struct audience *audience)
{
    return audience && audience->silent_ms < audience->patience_ms;
}

void audience_note_blocked(struct audience *audience, const struct attempt_id *id)
{
    if (!audience->has_blocked || id->task < audience->blocked.task)
        audience->blocked = *id;
    audience->has_blocked = true;
}

void audiences_hear(struct map *audiences, job_id job)
{
    struct audience *audience = map_get(audiences, record_id_key(job));
    if (audience)
        audience->silent_ms = 0;
}

static bool free_if_stale(void *value, void *now_ms)
{
    struct audience *audience = value;
    bool is_stale =
        audience->references == 0 &&
        (audience_is_present(audience) || *(int64_t *)now_ms - audience->asked_ms > REMEMBER_MS);
    if (is_stale)
        free(audience);
    return is_stale;
}

bool audiences_tick(struct map *audiences, int64_t now_ms,
                    void (*send)(void *context, const struct relay *relay), void *context)
{
    map_remove_if(audiences, free_if_stale, &now_ms);
    bool some_left = false;
    map_each (entry, audiences) {
        struct audience *audience = entry->value;
        if (audience_is_present(audience)) {
            audience->silent_ms += AUDIENCE_TICK_MS;
            some_left |= !audience_is_present(audience);
        }
        if (audience->has_blocked)
            send(context, &(struct relay){RELAY_BLOCKED, audience->blocked});
        else if (audience->references > 0 && now_ms - audience->asked_ms >= AUDIENCE_ASK_MS)
            send(context, &(struct relay){RELAY_ASK, {audience->job}});
        else
            continue;
        audience->has_blocked = false;
        audience->asked_ms = now_ms;
    }
    return some_left;
}
