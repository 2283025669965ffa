/* The client's end of the control socket: plain and blocking, so that a command starts fast. It
 * connects at the first request. */
#pragma once

#include "gossip/base/error.h"
#include "node/api/fields.h"

#include <signal.h>
#include <sys/types.h>

enum ask_mode {
    ASK_CHANGE, /* never repeated, since it may have taken effect */
    ASK_QUERY,  /* repeated if the agent goes away and comes back */
    ASK_WAIT,   /* likewise, and its answer may take any time */
    ASK_LAST,   /* never repeated, and its answer may take any time */
};

struct client {
    char *path; /* NULL until a default socket has answered */
    int fd;     /* -1 while not connected */
    bool has_connected;
    int64_t first_tried_ms; /* 0 until it first tries to connect */
    struct buf input;
    bool unanswered;                          /* the last failure was not the agent's own refusal */
    int64_t deadline_ms;                      /* no request goes on past this */
    const volatile sig_atomic_t *interrupted; /* nor once this is set; may be NULL */
};

/* `socket_path` may be NULL. */
void client_init(struct client *client, const char *socket_path);
void client_free(struct client *client);
/* The agent's process, as this one sees it, or 0. Connects. */
pid_t client_agent_pid(struct client *client);

/* These return the reply's result, and print its warnings. */

/* Takes over the request. If that is NULL, it only returns NULL. */
json_t *client_ask(struct client *client, json_t *request, enum ask_mode mode, struct error *error);
/* `line` ends with a line end. */
json_t *client_ask_line(struct client *client, struct slice line, enum ask_mode mode,
                        struct error *error);

/* These take over the request likewise. */

/* For a result that says nothing. */
bool client_tell(struct client *client, json_t *request, enum ask_mode mode, struct error *error);

typedef bool page_fn(void *context, json_t *page, struct error *error);

/* Asks again for as long as a page is left with a "next", which goes back under `cursor_key`. */
bool client_ask_pages(struct client *client, json_t *request, const char *cursor_key, page_fn *take,
                      void *context, struct error *error);
