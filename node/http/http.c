/* Drives libmicrohttpd from the loop, through its epoll descriptor. Its callbacks only read and
 * write. The work of requests is done here, in turns, and for a few milliseconds at a time, so that
 * gossip is served in between. */
#include "node/http/http.h"

#include "node/http/client.h"
#include "node/http/shares.h"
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
    struct http_clients clients;
    struct MHD_Daemon *daemon;
    int64_t started_ms;
    size_t next_client; /* whose turn it is */
    uv_poll_t events;
    uv_idle_t soon; /* active while there is work */
    uv_timer_t pause;
    uv_timer_t sweeper;
    int open_handles;
};

static bool is_ready(const struct http_client *client)
{
    return client->exchange && client->exchange->phase == EXCHANGE_READY;
}

static void advance_exchanges(struct http *http)
{
    const struct http_clients *clients = &http->clients;
    int64_t stop_at_ms = clock_now_ms() + TURN_MS;
    for (size_t passed = 0; passed < clients->all.count; passed++) {
        struct http_client *client = clients->all.items[http->next_client++ % clients->all.count];
        while (is_ready(client)) {
            exchange_advance(client->exchange);
            if (clock_now_ms() >= stop_at_ms)
                return;
        }
    }
}

static bool is_catching_up(const struct http *http)
{
    return clock_now_ms() < http->started_ms + CATCH_UP_MS &&
           !core_is_synced(http->clients.site.core);
}

static void on_idle(uv_idle_t *idle);

static void wake(void *context)
{
    struct http *http = context;
    http->clients.fruitless_runs = 0;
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
    http_clients_sweep(&http->clients);
    if (http->clients.all.count == 0 && http->clients.lingerers.all.count == 0)
        uv_timer_stop(timer);
    else
        wake(http);
}

/* The library is given no timeouts, so it has one only while it has work of its own. */
static bool library_has_work(const struct http *http)
{
    MHD_UNSIGNED_LONG_LONG timeout_ms;
    return http->clients.mhd.get_timeout(http->daemon, &timeout_ms) == MHD_YES;
}

static void on_idle(uv_idle_t *idle)
{
    struct http *http = idle->data;
    struct http_clients *clients = &http->clients;
    bool must_wait = is_catching_up(http);
    if (!must_wait)
        advance_exchanges(http);
    vec_each (client, &clients->all)
        http_client_attend(*client);
    clients->mhd.run(http->daemon);

    /* The library reports work for as long as any client is in the middle of a TLS handshake. */
    bool has_work = library_has_work(http);
    bool only_spins = has_work && ++clients->fruitless_runs > MAX_FRUITLESS_RUNS;
    if (must_wait || only_spins)
        uv_timer_start(&http->pause, on_pause_over, PAUSE_MS, 0);
    has_work &= !only_spins;
    vec_each (client, &clients->all)
        has_work |= !must_wait && is_ready(*client);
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
        return MAX_CLIENTS;
    return MIN(files.rlim_cur / 8, MAX_CLIENTS);
}

/* A NUL would end the text early, so that "a%00b" named "a". Left as it is, it names nothing. */
static size_t unescape(void *context, struct MHD_Connection *connection, char *text)
{
    (void)connection;
    const struct mhd *mhd = context;
    return strstr(text, "%00") ? strlen(text) : mhd->http_unescape(text);
}

/* The daemon takes over the socket. */
static struct MHD_Daemon *start_daemon(struct http_clients *clients,
                                       const struct http_listener *listener, int fd)
{
    struct MHD_OptionItem tls[LISTENER_OPTION_COUNT];
    unsigned flags = http_listener_options(listener, tls);
    return clients->mhd.start_daemon(
        flags, 0, NULL, NULL, http_clients_on_request, clients, MHD_OPTION_LISTEN_SOCKET, fd,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)(clients->most + SPARE_CONNECTIONS),
        MHD_OPTION_NOTIFY_CONNECTION, http_clients_on_connection, clients,
        MHD_OPTION_NOTIFY_COMPLETED, http_clients_on_completed, clients,
        MHD_OPTION_UNESCAPE_CALLBACK, unescape, &clients->mhd, MHD_OPTION_ARRAY, tls,
        MHD_OPTION_END);
}

static void announce(const struct http_config *config, struct address bound)
{
    struct address shown = address_is_wildcard(&bound) ? config->own_address : bound;
    shown.port = bound.port;
    struct buf url = {0};
    buf_printf(&url, "%s://%s", config->listener->key.size ? "https" : "http",
               address_format(&shown).text);
    service_set_http_url(api_service(config->api), buf_text(&url));
    report_info("serving HTTP at %s; 'shoal dashboard' prints a link", buf_text(&url));
    if (config->listener->key.size == 0 && !address_is_loopback(&bound))
        report_warning("--http-insecure: whoever can watch the network can take users' tokens");
    buf_free(&url);
}

static bool start(struct http *http, const struct http_config *config, struct error *error)
{
    struct http_clients *clients = &http->clients;
    struct address bound;
    int fd =
        mhd_load(&clients->mhd, error) ? http_listener_open(config->listener, &bound, error) : -1;
    if (fd < 0)
        return false;
    http->daemon = start_daemon(clients, config->listener, fd);
    const union MHD_DaemonInfo *info =
        http->daemon ? clients->mhd.get_daemon_info(http->daemon, MHD_DAEMON_INFO_EPOLL_FD) : NULL;
    if (!info || uv_poll_init(config->loop, &http->events, info->epoll_fd) != 0) {
        if (http->daemon)
            clients->mhd.stop_daemon(http->daemon);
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
    http->clients =
        (struct http_clients){.site = {api_service(config->api), config->core, config->keys,
                                       api_policy(config->api), config->background, wake, http},
                              .lingerers = {config->loop},
                              .most = connection_limit()};
    if (!start(http, config, error)) {
        free(http);
        return NULL;
    }
    http->clients.site.shares = shares_create(config->loop, config->core);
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
    struct http_clients *clients = &http->clients;
    vec_each (client, &clients->all)
        http_client_cut(*client); /* the library must not stop with any suspended */
    clients->mhd.stop_daemon(http->daemon);
    vec_free(&clients->all);
    lingerers_free(&clients->lingerers);
    shares_destroy(clients->site.shares);
    buf_free(&clients->site.metrics);
}
