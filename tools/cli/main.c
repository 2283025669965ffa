#include "node/io/probe.h"
#include "node/runner/runner.h"
#include "tools/cli/commands.h"

#include <fcntl.h>
#include <unistd.h>

/* Otherwise a socket could be given the number of a closed standard stream, and get its text. */
static void occupy_closed_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            return;
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "runner") == 0)
        return runner_main(argc, argv);
    if (argc > 1 && strcmp(argv[1], "probe") == 0)
        return probe_main(argc, argv);
    occupy_closed_streams();
    return commands_main(argv);
}
