#include "tools/cli/arguments.h"

#include "gossip/base/text.h"
#include "node/api/job_options.h"
#include "tools/cli/commands.h"

#include <ctype.h>

/* An option that the command takes, and the struct that it fills. */
struct choice {
    const struct option *option;
    void *target; /* NULL if the command applies it itself */
};

typedef VEC(struct choice) choice_vec;

static choice_vec list_choices(struct arguments *arguments)
{
    choice_vec choices = {0};
    unsigned groups = arguments->command->groups;
    for (const struct option *option = command_options; option->name; option++)
        if (command_takes(arguments->command, option))
            vec_push(&choices, (struct choice){option, arguments});
    for (const struct option *option = job_options; option->name && groups & GROUP_JOB; option++)
        vec_push(&choices, (struct choice){option, &arguments->job});
    for (const struct option *option = command_own_options(arguments->command);
         option && option->name; option++)
        vec_push(&choices, (struct choice){option, NULL});
    return choices;
}

static const struct choice *find_choice(const choice_vec *choices, const char *flag,
                                        const struct command *command, struct error *error)
{
    struct spelling spelling = {.word = flag + strspn(flag, "-")};
    bool is_long = flag[1] == '-';
    vec_each (choice, choices) {
        if (is_long ? option_name_matches(choice->option->name, flag + 2)
                    : flag[1] == choice->option->letter && !flag[2])
            return choice;
        spelling_offer(&spelling, choice->option->name);
    }
    if (spelling.best)
        error_input(error, "unknown option %.64s: did you mean --%s?", flag, spelling.best);
    else
        error_input(error, "unknown option %.64s: 'shoal %s --help' lists the options", flag,
                    command->name);
    return NULL;
}

static bool take_value(struct arguments *arguments, const struct choice *choice, const char *value,
                       struct error *error)
{
    const struct option *option = choice->option;
    if (choice->target != arguments)
        vec_push(&arguments->typed, (struct typed_option){option, value});
    return !choice->target || option_set(option, choice->target, value, error) ||
           error_prefix(error, "--%s", option->name);
}

static bool has_double_dash(char *const *words)
{
    while (*words && strcmp(*words, "--") != 0)
        words++;
    return *words;
}

/* `*at` is the option, and is left on the last argument that it takes. */
static bool take_option(struct arguments *arguments, const choice_vec *choices, char ***at,
                        struct error *error)
{
    const char *value = strchr(**at, '=');
    char *flag = alloc_text(**at, strcspn(**at, "="));
    const struct choice *choice = find_choice(choices, flag, arguments->command, error);
    free(flag);
    if (!choice)
        return false;
    const struct option *option = choice->option;
    if (value)
        value++;
    else if (option->type == OPTION_FLAG)
        value = "true";
    else if ((*at)[1] && strcmp((*at)[1], "--") != 0)
        value = *++*at;
    else
        return error_input(error, "--%s needs a value: write --%s %s", option->name, option->name,
                           option->value_name);
    bool gathers = choice->target == &arguments->job && option->groups & JOB_OPTION_GATHERS &&
                   (*at)[1] && (*at)[1][0] != '-' && has_double_dash(*at);
    bool ok = take_value(arguments, choice, value, error);
    while (ok && gathers && (*at)[1][0] != '-')
        ok = take_value(arguments, choice, *++*at, error);
    return ok;
}

static bool is_option(const struct command *command, const char *argument)
{
    if (argument[0] != '-' || !argument[1])
        return false;
    if (command->words == WORDS_TWO && isdigit((unsigned char)argument[1]))
        return false; /* a negative number, which gets a better error as a word */
    /* An expression may start with a minus. */
    return command->words != WORDS_EXPRESSION || argument[1] == '-' || strcmp(argument, "-h") == 0;
}

/* Up to `end`, or to the last argument if that is NULL. */
static bool take_arguments(struct arguments *arguments, char **at, char *const *end,
                           struct error *error)
{
    choice_vec choices = list_choices(arguments);
    bool options_ended = false;
    bool ok = true;
    for (; ok && *at && at != end; at++) {
        if (options_ended || !is_option(arguments->command, *at)) {
            vec_push(&arguments->words, alloc_string(*at));
            options_ended = options_ended || arguments->command->words == WORDS_COMMAND;
        } else if (strcmp(*at, "--") == 0) {
            options_ended = true;
        } else {
            ok = take_option(arguments, &choices, &at, error);
        }
    }
    vec_free(&choices);
    return ok;
}

static bool check_words(const struct arguments *arguments, struct error *error)
{
    const struct command *command = arguments->command;
    size_t count = arguments->words.count;
    static const struct {
        size_t least;
        size_t most;
    } bounds[] = {
        [WORDS_NONE] = {0, 0},
        [WORDS_ONE] = {1, 1},
        [WORDS_TWO] = {2, 2},
        [WORDS_SOME] = {1, SIZE_MAX},
        [WORDS_SEVERAL] = {2, SIZE_MAX},
        [WORDS_ANY] = {0, SIZE_MAX},
        [WORDS_EXPRESSION] = {1, 1},
        [WORDS_COMMAND] = {0, SIZE_MAX},
    };
    size_t most = bounds[command->words].most;
    if (count > most)
        return error_input(error, "unexpected argument '%.64s'%s\nusage: shoal %s %s",
                           arguments->words.items[most],
                           command->words == WORDS_EXPRESSION ? ": put the expression in quotes"
                                                              : "",
                           command->name, command->usage);
    if (count < bounds[command->words].least)
        return error_input(error, "an argument is missing\nusage: shoal %s %s", command->name,
                           command->usage);
    return true;
}

/* The options that every client takes may also come before the command. */
static char **skip_leading_options(char **at)
{
    for (; *at; at++) {
        if (strcmp(*at, "--socket") == 0 && at[1])
            at++;
        else if (!text_starts_with(*at, "--socket=") && strcmp(*at, "--json") != 0)
            break;
    }
    return at;
}

static bool asks_for_help(const char *argument)
{
    return strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0;
}

bool arguments_parse(char **argv, struct arguments *arguments, struct error *error)
{
    *arguments = (struct arguments){.argv = argv};
    spec_init(&arguments->job);
    char **first = argv[0] ? argv + 1 : argv;
    char **name = skip_leading_options(first);
    if (!*name)
        return true;
    if (name[1] && asks_for_help(name[1]) && commands_have_family(*name))
        arguments->family = *name;
    arguments->help = arguments->family || asks_for_help(*name);
    arguments->version = strcmp(*name, "--version") == 0 || strcmp(*name, "version") == 0;
    if (arguments->help || arguments->version)
        return true;
    char **rest = name;
    arguments->command = command_find(&rest, error);
    return arguments->command && take_arguments(arguments, first, name, error) &&
           take_arguments(arguments, rest, NULL, error) &&
           (arguments->help || check_words(arguments, error));
}

bool arguments_apply_own(const struct arguments *arguments, void *target, struct error *error)
{
    vec_each (typed, &arguments->typed)
        if (!option_set(typed->option, target, typed->text, error))
            return error_prefix(error, "--%s", typed->option->name);
    return true;
}

void arguments_free(struct arguments *arguments)
{
    options_free(command_options, arguments);
    string_vec_free(&arguments->words);
    vec_free(&arguments->typed);
    spec_free(&arguments->job);
}
