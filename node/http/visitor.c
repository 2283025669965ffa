#include "node/http/visitor.h"

#include "node/io/clock.h"

#include <poll.h>

void visitor_suspend(struct visitor *visitor)
{
    visitor->visitors->mhd.suspend_connection(visitor->connection);
    visitor->is_suspended = true;
}

static void resume(struct visitor *visitor)
{
    if (!visitor->is_suspended)
        return;
    visitor->is_suspended = false;
    visitor->visitors->fruitless_runs = 0;
    visitor->awaited_since_ms = clock_now_ms();
    visitor->visitors->mhd.resume_connection(visitor->connection);
}

void visitor_attend(struct visitor *visitor)
{
    if (visitor->exchange && visitor->exchange->phase == EXCHANGE_SENDING)
        resume(visitor);
}

void visitor_cut(struct visitor *visitor)
{
    visitor->is_cut = true;
    if (visitor->exchange) {
        visitor->exchange->is_broken = true;
        exchange_finish(visitor->exchange, "");
    }
    shutdown(visitor->fd, SHUT_RDWR);
    resume(visitor);
}

/* So that connections which only sit there cannot keep others out. */
static void make_room(struct visitors *visitors)
{
    struct visitor *slowest = NULL;
    size_t count = 0;
    vec_each (each, &visitors->all) {
        struct visitor *visitor = *each;
        count += !visitor->is_cut;
        if (!visitor->is_cut && !visitor->is_suspended &&
            (!slowest || visitor->awaited_since_ms < slowest->awaited_since_ms))
            slowest = visitor;
    }
    if (count > visitors->most && slowest)
        visitor_cut(slowest);
}

void visitors_on_connection(void *context, struct MHD_Connection *connection, void **slot,
                            enum MHD_ConnectionNotificationCode event)
{
    struct visitors *visitors = context;
    struct visitor *visitor = *slot;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        *slot = visitor = alloc_one(struct visitor);
        *visitor = (struct visitor){
            visitors, connection,
            visitors->mhd.get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)
                ->connect_fd,
            .awaited_since_ms = clock_now_ms()};
        vec_push(&visitors->all, visitor);
        make_room(visitors);
        return;
    }
    if (!visitor)
        return;
    for (size_t i = visitors->all.count; i-- > 0;)
        if (visitors->all.items[i] == visitor)
            vec_remove(&visitors->all, i);
    exchange_destroy(visitor->exchange);
    free(visitor);
}

/* The library does not watch a suspended connection. */
static bool has_hung_up(const struct visitor *visitor)
{
    return poll(&(struct pollfd){visitor->fd, POLLRDHUP}, 1, 0) > 0;
}

void visitors_sweep(struct visitors *visitors)
{
    int64_t now_ms = clock_now_ms();
    vec_each (each, &visitors->all) {
        struct visitor *visitor = *each;
        struct exchange *exchange = visitor->exchange;
        bool must_go =
            visitor->is_suspended
                ? exchange->is_live && (has_hung_up(visitor) || !exchange_check_token(exchange))
                : now_ms - visitor->awaited_since_ms > PATIENCE_MS;
        if (must_go && !visitor->is_cut)
            visitor_cut(visitor);
    }
    lingerers_sweep(&visitors->lingerers, now_ms);
}
