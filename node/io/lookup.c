#include "node/io/lookup.h"

#include "node/io/file.h"

#include <assert.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <unistd.h>

static_assert(sizeof(struct resolution) <= PIPE_BUF, "an answer arrives in one piece");

struct question {
    struct endpoint endpoint;
    int answer_fd;
};

static void *answer(void *context)
{
    struct question *question = context;
    struct resolution resolution;
    endpoint_resolve(&question->endpoint, &resolution);
    file_write_all(question->answer_fd, (struct slice){(uint8_t *)&resolution, sizeof(resolution)});
    close(question->answer_fd);
    free(question);
    return NULL;
}

int lookup_start(const struct endpoint *endpoint)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0)
        return -1;
    struct question *question = alloc_one(struct question);
    *question = (struct question){*endpoint, ends[1]};
    pthread_t thread;
    if (pthread_create(&thread, NULL, answer, question) != 0) {
        free(question);
        close(ends[0]);
        close(ends[1]);
        return -1;
    }
    pthread_detach(thread);
    return ends[0];
}

void lookup_finish(int fd, int timeout_ms, struct resolution *resolution)
{
    struct pollfd waiting = {.fd = fd, .events = POLLIN};
    if (fd < 0 || poll(&waiting, 1, timeout_ms) != 1 ||
        read(fd, resolution, sizeof(*resolution)) != (ssize_t)sizeof(*resolution))
        *resolution = (struct resolution){.failure = "the name service did not answer"};
    if (fd >= 0)
        close(fd);
}
