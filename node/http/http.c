/* Drives libmicrohttpd from the loop, through its epoll descriptor. Its callbacks only read and
 * write. The work of requests is done here, in turns, and for a few milliseconds at a time, so that
 * gossip is served in between. */
#include "node/http/http.h"

#include "node/http/shares.h"
#include "node/http/visitor.h"
#include "node/io/clock.h"
#include "node/io/endpoint.h"
#include "node/io/report.h"

#include <sys/resource.h>

enum {
    TURN_MS = 5,
    SWEEP_MS = 1000,
    CATCH_UP_MS = 2000, /* after a start, for revocations that were made meanwhile */
    PAUSE_MS = 20,
    MAX_FRUITLESS_RUNS = 8,
    SPARE_CONNECTIONS = 16, /* for newcomers, while those that make room for them are closed */
};

struct http {
    struct visitors visitors;
    struct MHD_Daemon *daemon;
    int64_t started_ms;
    size_t next_visitor; /* whose turn it is */
    uv_poll_t events;
    uv_idle_t soon; /* active while there is work */
    uv_timer_t pause;
    uv_timer_t sweeper;
    int open_handles;
};

static bool is_ready(const struct visitor *visitor)
{
    return visitor->exchange && visitor->exchange->phase == EXCHANGE_READY;
}

static void advance_exchanges(struct http *http)
{
    const struct visitors *visitors = &http->visitors;
    int64_t stop_at_ms = clock_now_ms() + TURN_MS;
    for (size_t passed = 0; passed < visitors->all.count; passed++) {
        struct visitor *visitor = visitors->all.items[http->next_visitor++ % visitors->all.count];
        while (is_ready(visitor)) {
            exchange_advance(visitor->exchange);
            if (clock_now_ms() >= stop_at_ms)
                return;
        }
    }
}

static bool is_catching_up(const struct http *http)
{
    return clock_now_ms() < http->started_ms + CATCH_UP_MS &&
           !core_is_synced(http->visitors.site.core);
}

static void on_idle(uv_idle_t *idle);

static void wake(void *context)
{
    struct http *http = context;
    http->visitors.fruitless_runs = 0;
    uv_idle_start(&http->soon, on_idle);
}

static void on_events(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    wake(poll->data);
}

static void on_pause_over(uv_timer_t *timer)
{
    struct http *http = timer->data;
    uv_idle_start(&http->soon, on_idle);
}

static void on_sweep(uv_timer_t *timer)
{
    struct http *http = timer->data;
    visitors_sweep(&http->visitors);
    if (http->visitors.all.count == 0 && http->visitors.lingerers.all.count == 0)
        uv_timer_stop(timer);
    else
        wake(http);
}

/* The library is given no timeouts, so it has one only while it has work of its own. */
static bool library_has_work(const struct http *http)
{
    MHD_UNSIGNED_LONG_LONG timeout_ms;
    return http->visitors.mhd.get_timeout(http->daemon, &timeout_ms) == MHD_YES;
}

static void on_idle(uv_idle_t *idle)
{
    struct http *http = idle->data;
    struct visitors *visitors = &http->visitors;
    bool must_wait = is_catching_up(http);
    if (!must_wait)
        advance_exchanges(http);
    vec_each (visitor, &visitors->all)
        visitor_attend(*visitor);
    visitors->mhd.run(http->daemon);

    /* It claims work for as long as any client is in the middle of a TLS handshake. */
    bool has_work = library_has_work(http);
    bool only_spins = has_work && ++visitors->fruitless_runs > MAX_FRUITLESS_RUNS;
    if (must_wait || only_spins)
        uv_timer_start(&http->pause, on_pause_over, PAUSE_MS, 0);
    has_work &= !only_spins;
    vec_each (visitor, &visitors->all)
        has_work |= !must_wait && is_ready(*visitor);
    if (!has_work)
        uv_idle_stop(idle);
    if (!uv_is_active((uv_handle_t *)&http->sweeper))
        uv_timer_start(&http->sweeper, on_sweep, SWEEP_MS, SWEEP_MS);
}

/* Most descriptors stay free for the control socket, peers and files. */
static size_t connection_limit(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0)
        return MAX_VISITORS;
    return MIN(files.rlim_cur / 8, MAX_VISITORS);
}

/* A NUL would end the text early, so that "a%00b" named "a". Left as it is, it names nothing. */
static size_t unescape(void *context, struct MHD_Connection *connection, char *text)
{
    (void)connection;
    const struct mhd *mhd = context;
    return strstr(text, "%00") ? strlen(text) : mhd->http_unescape(text);
}

/* It takes over the socket. */
static struct MHD_Daemon *start_daemon(struct visitors *visitors, const struct door *door, int fd)
{
    struct MHD_OptionItem tls[DOOR_OPTION_COUNT];
    unsigned flags = door_options(door, tls);
    return visitors->mhd.start_daemon(
        flags, 0, NULL, NULL, visitors_on_request, visitors, MHD_OPTION_LISTEN_SOCKET, fd,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)(visitors->most + SPARE_CONNECTIONS),
        MHD_OPTION_NOTIFY_CONNECTION, visitors_on_connection, visitors, MHD_OPTION_NOTIFY_COMPLETED,
        visitors_on_completed, visitors, MHD_OPTION_UNESCAPE_CALLBACK, unescape, &visitors->mhd,
        MHD_OPTION_ARRAY, tls, MHD_OPTION_END);
}

static void announce(const struct http_config *config, struct address bound)
{
    struct address shown = address_is_wildcard(&bound) ? config->own_address : bound;
    shown.port = bound.port;
    struct buf url = {0};
    buf_printf(&url, "%s://%s", config->door->key.size ? "https" : "http",
               address_format(&shown).text);
    service_set_http_url(api_service(config->api), buf_text(&url));
    report_info("serving HTTP at %s; 'shoal dashboard' prints a link", buf_text(&url));
    if (config->door->key.size == 0 && !address_is_loopback(&bound))
        report_warning("--http-insecure: whoever can watch the network can take users' tokens");
    buf_free(&url);
}

static bool start(struct http *http, const struct http_config *config, struct error *error)
{
    struct visitors *visitors = &http->visitors;
    struct address bound;
    int fd = mhd_load(&visitors->mhd, error) ? door_open(config->door, &bound, error) : -1;
    if (fd < 0)
        return false;
    http->daemon = start_daemon(visitors, config->door, fd);
    const union MHD_DaemonInfo *info =
        http->daemon ? visitors->mhd.get_daemon_info(http->daemon, MHD_DAEMON_INFO_EPOLL_FD) : NULL;
    if (!info || uv_poll_init(config->loop, &http->events, info->epoll_fd) != 0) {
        if (http->daemon)
            visitors->mhd.stop_daemon(http->daemon);
        return error_failed(error, "--http: libmicrohttpd cannot start: check the limit on open "
                                   "files, and that the library was built with epoll");
    }
    announce(config, bound);
    return true;
}

struct http *http_create(const struct http_config *config, struct error *error)
{
    struct http *http = alloc_one(struct http);
    http->started_ms = clock_now_ms();
    http->visitors = (struct visitors){.site = {api_service(config->api), config->core,
                                                config->keys, api_policy(config->api), wake, http},
                                       .lingerers = {config->loop},
                                       .most = connection_limit()};
    if (!start(http, config, error)) {
        free(http);
        return NULL;
    }
    http->visitors.site.shares = shares_create(config->loop, config->core);
    uv_idle_init(config->loop, &http->soon);
    uv_timer_init(config->loop, &http->pause);
    uv_timer_init(config->loop, &http->sweeper);
    http->events.data = http->soon.data = http->pause.data = http->sweeper.data = http;
    uv_poll_start(&http->events, UV_READABLE, on_events);
    wake(http);
    return http;
}

static void on_handle_closed(uv_handle_t *handle)
{
    struct http *http = handle->data;
    if (--http->open_handles == 0)
        free(http);
}

void http_destroy(struct http *http)
{
    if (!http)
        return;
    uv_handle_t *handles[] = {(uv_handle_t *)&http->events, (uv_handle_t *)&http->soon,
                              (uv_handle_t *)&http->pause, (uv_handle_t *)&http->sweeper};
    http->open_handles = COUNT_OF(handles);
    for (size_t i = 0; i < COUNT_OF(handles); i++)
        uv_close(handles[i], on_handle_closed);
    struct visitors *visitors = &http->visitors;
    vec_each (visitor, &visitors->all)
        visitor_cut(*visitor); /* the library must not stop with any suspended */
    visitors->mhd.stop_daemon(http->daemon);
    vec_free(&visitors->all);
    lingerers_free(&visitors->lingerers);
    shares_destroy(visitors->site.shares);
    buf_free(&visitors->site.metrics);
}
