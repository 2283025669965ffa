/* libmicrohttpd, loaded on demand. It brings in GnuTLS, which would double the time that every
 * command takes to start. */
#pragma once

#include "gossip/base/error.h"

#include <microhttpd.h>

#define MHD_FUNCTIONS(X)                                                                           \
    X(start_daemon)                                                                                \
    X(stop_daemon)                                                                                 \
    X(get_daemon_info)                                                                             \
    X(is_feature_supported)                                                                        \
    X(http_unescape)                                                                               \
    X(run)                                                                                         \
    X(get_timeout)                                                                                 \
    X(get_connection_info)                                                                         \
    X(get_connection_values)                                                                       \
    X(lookup_connection_value)                                                                     \
    X(suspend_connection)                                                                          \
    X(resume_connection)                                                                           \
    X(create_response_from_callback)                                                               \
    X(add_response_header)                                                                         \
    X(queue_response)                                                                              \
    X(destroy_response)

struct mhd {
#define MHD_MEMBER(name) __typeof__(MHD_##name) *(name);
    MHD_FUNCTIONS(MHD_MEMBER)
#undef MHD_MEMBER
};

/* The library stays loaded until the process ends. */
bool mhd_load(struct mhd *mhd, struct error *error);
