/* Unix sockets at paths of any length. Each returns a descriptor, or -1 and sets errno. */
#pragma once

/* A blocking connection. While the listener's queue is full it waits, for up to `patience_ms`. */
int socket_path_connect(const char *path, int patience_ms);
/* Bound, and not yet listening. */
int socket_path_bind(const char *path);
