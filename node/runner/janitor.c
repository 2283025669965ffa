#include "node/runner/janitor.h"

#include "node/runner/output.h"

static void start_work(struct janitor *janitor);

static void work(uv_work_t *request)
{
    const struct janitor *janitor = request->data;
    vec_each (job, &janitor->in_hand)
        output_remove_job(janitor->data_dir, *job);
}

static void after_work(uv_work_t *request, int status)
{
    (void)status;
    struct janitor *janitor = request->data;
    vec_free(&janitor->in_hand);
    start_work(janitor);
}

static void start_work(struct janitor *janitor)
{
    if (janitor->in_hand.count > 0 || janitor->waiting.count == 0)
        return;
    vec_each (job, &janitor->waiting)
        vec_push(&janitor->in_hand, *job);
    vec_free(&janitor->waiting);
    janitor->work.data = janitor;
    uv_queue_work(janitor->loop, &janitor->work, work, after_work);
}

void janitor_remove_output(struct janitor *janitor, job_id job)
{
    vec_push(&janitor->waiting, job);
    start_work(janitor);
}

void janitor_stop(struct janitor *janitor)
{
    vec_free(&janitor->waiting);
}
