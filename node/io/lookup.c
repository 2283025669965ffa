#include "node/io/lookup.h"

#include "node/io/aside.h"
#include "node/io/file.h"

static void resolve(const void *endpoint, void *resolution)
{
    endpoint_resolve(endpoint, resolution);
}

int lookup_start(const struct endpoint *endpoint)
{
    return aside_start(resolve, (struct slice){(const uint8_t *)endpoint, sizeof(*endpoint)},
                       sizeof(struct resolution));
}

void lookup_finish(int fd, int timeout_ms, struct resolution *resolution)
{
    if (!aside_await(fd, timeout_ms, resolution, sizeof(*resolution)))
        *resolution = (struct resolution){.failure = "the name service did not answer"};
    file_close_keeping_errno(fd);
}
