/* One TCP connection: it carries exchanges between libmicrohttpd and the routes. While an exchange
 * waits for the service, its connection is suspended. */
#pragma once

#include "node/http/exchange.h"
#include "node/http/linger.h"
#include "node/http/mhd.h"

enum {
    MAX_VISITORS = 512,
    PATIENCE_MS = 30000, /* for the headers, again for the body, and for a reader to go on */
};

struct visitors;

struct visitor {
    struct visitors *visitors;
    struct MHD_Connection *connection;
    int fd;
    struct exchange *exchange; /* NULL between requests */
    int64_t awaited_since_ms;  /* when it last gave or took what it had to */
    size_t sent;               /* of the exchange's `out` */
    bool is_suspended;
    bool is_cut;
};

/* The connections of one server. */
struct visitors {
    struct mhd mhd;
    struct site site;
    struct lingerers lingerers;
    size_t most;
    size_t fruitless_runs; /* of the library, since anything last happened */
    VEC(struct visitor *) all;
};

/* For libmicrohttpd. The context of each is the visitors. */
void visitors_on_connection(void *context, struct MHD_Connection *connection, void **slot,
                            enum MHD_ConnectionNotificationCode event);
enum MHD_Result visitors_on_request(void *context, struct MHD_Connection *connection,
                                    const char *path, const char *method, const char *version,
                                    const char *data, size_t *size, void **state);
void visitors_on_completed(void *context, struct MHD_Connection *connection, void **state,
                           enum MHD_RequestTerminationCode cause);

/* Cuts off those that are too slow, followers that have gone, and those whose token has ended. */
void visitors_sweep(struct visitors *visitors);
/* Resumes it if its exchange has something to send. */
void visitor_attend(struct visitor *visitor);
/* Ends its exchange's work, and has the library close it. */
void visitor_cut(struct visitor *visitor);
void visitor_suspend(struct visitor *visitor);
/* Gives the library the exchange's response, whole or to be read bit by bit. */
enum MHD_Result visitor_respond(struct visitor *visitor);
