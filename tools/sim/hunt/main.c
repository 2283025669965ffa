/* shoal-hunt: looks for broken promises in simulated clusters. See docs/hunting.md. */
#include "gossip/base/error.h"
#include "tools/sim/hunt/hunt.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>

enum {
    MAX_SCALE_NODES = 100000,
    MAX_SCALE_JOBS = 10000000,
};

static const char usage[] =
    "usage: shoal-hunt [--seed N | --seeds A-B] [--stop] [--trace]\n"
    "       shoal-hunt --scale [--nodes N] [--jobs N] [--loss FRACTION] [--seed N] [--trace]\n"
    "       shoal-hunt --shares [--nodes N] [--loss FRACTION] [--seed N] [--trace]\n"
    "\n"
    "  --seed N      run the cluster, workload and faults that N draws\n"
    "  --seeds A-B   run each of these seeds (1-100)\n"
    "  --stop        stop at the first seed that fails\n"
    "  --trace       print what happens\n"
    "  --scale       run 20000 --jobs on 1000 --nodes at a --loss of 0.05, and print figures\n"
    "  --shares      on such a cluster, check that quotas, weights and cascades hold within 5%\n";

/* Reads digits, and moves past them. */
static bool take_number(const char **text, uint64_t *number)
{
    char *end = NULL;
    errno = 0;
    *number = strtoull(*text, &end, 10);
    bool valid = isdigit((unsigned char)**text) && errno == 0;
    *text = end;
    return valid;
}

static bool parse_count(const char *text, const char *option, uint64_t most, uint64_t *count,
                        struct error *error)
{
    if (take_number(&text, count) && !*text && *count >= 1 && *count <= most)
        return true;
    return error_input(error, "%s takes a number from 1 to %" PRIu64, option, most);
}

static bool parse_seeds(const char *text, struct hunt_options *options, struct error *error)
{
    bool valid = take_number(&text, &options->first_seed);
    options->last_seed = options->first_seed;
    if (valid && *text == '-') {
        text++;
        valid = take_number(&text, &options->last_seed);
    }
    if (valid && !*text && options->first_seed <= options->last_seed)
        return true;
    return error_input(error, "seeds are a number or a rising range, such as 7 or 1-500");
}

static bool parse_loss(const char *text, double *loss, struct error *error)
{
    char *end = NULL;
    *loss = strtod(text, &end);
    if (end != text && !*end && *loss >= 0 && *loss < 1)
        return true;
    return error_input(error, "--loss takes a fraction below 1, such as 0.05");
}

static bool apply_option(int option, struct hunt_options *options, struct error *error)
{
    switch (option) {
    case 's':
        return parse_seeds(optarg, options, error);
    case 'n':
        options->scale = true;
        return parse_count(optarg, "--nodes", MAX_SCALE_NODES, &options->nodes, error);
    case 'j':
        options->scale = true;
        return parse_count(optarg, "--jobs", MAX_SCALE_JOBS, &options->jobs, error);
    case 'l':
        options->scale = true;
        return parse_loss(optarg, &options->loss, error);
    case 'S':
        options->scale = true;
        return true;
    case 'q':
        options->shares = true;
        return true;
    case 't':
        options->trace = true;
        return true;
    case 'x':
        options->stop_at_failure = true;
        return true;
    default:
        return error_input(error, "see --help");
    }
}

int main(int argc, char **argv)
{
    static const struct option known[] = {
        {"seed", required_argument, NULL, 's'},
        {"seeds", required_argument, NULL, 's'},
        {"nodes", required_argument, NULL, 'n'},
        {"jobs", required_argument, NULL, 'j'},
        {"loss", required_argument, NULL, 'l'},
        {"scale", no_argument, NULL, 'S'},
        {"trace", no_argument, NULL, 't'},
        {"stop", no_argument, NULL, 'x'},
        {"help", no_argument, NULL, 'h'},
        {"shares", no_argument, NULL, 'q'},
        {0},
    };
    struct hunt_options options = {.program = argv[0],
                                   .first_seed = 1,
                                   .last_seed = 100,
                                   .nodes = 1000,
                                   .jobs = 20000,
                                   .loss = 0.05};
    struct error error;
    for (int option = 0; (option = getopt_long(argc, argv, "", known, NULL)) != -1;) {
        if (option == 'h') {
            fputs(usage, stdout);
            return EXIT_SUCCESS;
        }
        if (!apply_option(option, &options, &error)) {
            fprintf(stderr, "shoal-hunt: %s\n", error.text);
            return ERROR_INPUT;
        }
    }
    if (optind < argc) {
        fputs(usage, stderr);
        return ERROR_INPUT;
    }
    /* The trace must be whole when an assertion fails. */
    setvbuf(stdout, NULL, _IOLBF, 0);
    bool passed = (options.shares  ? hunt_shares
                   : options.scale ? hunt_scale
                                   : hunt_seeds)(&options);
    return passed ? EXIT_SUCCESS : ERROR_FAILED;
}
