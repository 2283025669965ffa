#include "tools/bench/fleet/fleet.h"

#include <math.h>
#include <stddef.h>

struct setting {
    const char *name;
    size_t offset;
    double initial;
    double least;
    double most;
    bool is_whole;
    const char *meaning;
};

#define FIELD(name) offsetof(struct trial_options, name)

static const struct setting settings[] = {
    {"nodes", FIELD(nodes), 1000, 2, 50000, true, "machines"},
    {"minutes", FIELD(minutes), 10, 0.01, 1440, false, "simulated minutes to measure for"},
    {"rate", FIELD(rate), 500000.0 / 86400, 0.01, 100000, false, "jobs a second"},
    {"load", FIELD(load), 0.15, 0.001, 1, false, "the fraction of the cpus that they keep busy"},
    {"loss", FIELD(loss), 0.01, 0, 0.5, false, "the fraction of the packets that is lost"},
    {"joiners", FIELD(joiners), 0, 0, 50000, true, "machines that then join within a minute"},
    {"power-cut", FIELD(power_cut), 0.1, 0, 0.4, false, "the fraction that loses power at the end"},
    {"array", FIELD(array), 0, 0, 1000000, true, "run only an array of so many tasks"},
    {"task-s", FIELD(task_s), 1, 0.01, 86400, false, "the seconds that each of those takes"},
    {"past", FIELD(past), 1, 0, 100, false, "streams of dropped jobs, for each machine"},
    {"seed", FIELD(seed), 1, 0, 1e9, true, "the same seed gives the same figures"},
};

static double *field_of(struct trial_options *options, const struct setting *setting)
{
    void *field = (char *)options + setting->offset;
    return field;
}

static void print_usage(void)
{
    puts("usage: bench-fleet [--OPTION NUMBER]... [--json FILE]\n"
         "Simulates a test farm, and prints the figures of docs/performance.md.\n");
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        printf("  --%-10s %s (%.4g)\n", settings[i].name, settings[i].meaning, settings[i].initial);
}

static bool apply(struct trial_options *options, const char *option, const char *text,
                  struct error *error)
{
    for (const struct setting *each = settings; each < settings + COUNT_OF(settings); each++) {
        if (strncmp(option, "--", 2) != 0 || strcmp(option + 2, each->name) != 0)
            continue;
        char *end = NULL;
        double value = *field_of(options, each) = strtod(text, &end);
        if (end != text && !*end && value >= each->least && value <= each->most &&
            (!each->is_whole || value == floor(value)))
            return true;
        return error_input(error, "%s takes a%s number from %.10g to %.10g", option,
                           each->is_whole ? " whole" : "", each->least, each->most);
    }
    return error_input(error, "%s is not an option that takes a number; see --help", option);
}

static int run(struct trial_options *options)
{
    json_t *figures = json_object();
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        put_number(figures, settings[i].name, *field_of(options, &settings[i]));
    if (!trial_save(options, figures)) {
        json_decref(figures);
        return ERROR_INPUT;
    }
    bool passed = trial_run(options, figures);
    for (void *at = json_object_iter(figures); at; at = json_object_iter_next(figures, at)) {
        const json_t *value = json_object_iter_value(at);
        if (json_is_number(value))
            printf("%-28s %.*g\n", json_object_iter_key(at), json_is_integer(value) ? 15 : 5,
                   json_number_value(value));
    }
    json_object_set_new(figures, "passed", json_boolean(passed));
    passed &= trial_save(options, figures);
    json_decref(figures);
    printf("%d passed, %d failed\n", passed, !passed);
    return passed ? EXIT_SUCCESS : ERROR_FAILED;
}

int main(int argc, char **argv)
{
    struct trial_options options = {0};
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        *field_of(&options, &settings[i]) = settings[i].initial;
    for (int i = 1; i < argc; i += 2) {
        struct error error;
        if (strcmp(argv[i], "--help") == 0) {
            print_usage();
            return EXIT_SUCCESS;
        }
        if (strcmp(argv[i], "--json") == 0 && i + 1 < argc) {
            options.json_path = argv[i + 1];
        } else if (!apply(&options, argv[i], i + 1 < argc ? argv[i + 1] : "", &error)) {
            fprintf(stderr, "bench-fleet: %s\n", error.text);
            return ERROR_INPUT;
        }
    }
    return run(&options);
}
