/* Help, written from the tables of commands and options. */
#include "tools/cli/help.h"

#include "node/api/job_options.h"

#include <ctype.h>
#include <stdio.h>

void help_describe_all(struct buf *out)
{
    buf_append_string(out, "Shoal runs batch jobs on a cluster that has no central server.\n\n"
                           "Usage: shoal COMMAND [OPTIONS]\n");
    for (const struct command *command = commands; command->name; command++) {
        if (command->section)
            buf_printf(out, "\n%s:\n", command->section);
        buf_printf(out, "  %-14s%s\n", command->name, command->summary);
    }
    buf_append_string(out, "\nExample:\n"
                           "  shoal agent &\n"
                           "  shoal run -- echo hello\n\n"
                           "'shoal COMMAND --help' describes a command, and 'shoal --version' "
                           "prints the version.\n");
}

option_list help_list_options(const struct command *command)
{
    option_list options = {0};
    for (const struct option *option = command_own_options(command); option && option->name;
         option++)
        if (option->help)
            vec_push(&options, option);
    for (const struct option *option = command_options; option->name; option++)
        if (command_takes(command, option))
            vec_push(&options, option);
    return options;
}

static void describe_option(struct buf *out, const struct option *option)
{
    struct buf form = {0};
    if (option->letter)
        buf_printf(&form, "-%c, ", option->letter);
    buf_printf(&form, "--%s", option->name);
    if (option->value_name)
        buf_printf(&form, " %s%s", option->value_name, option_is_repeatable(option) ? "..." : "");
    buf_printf(out, "  %-22s  %s\n", buf_text(&form), option->help);
    buf_free(&form);
}

void help_describe(struct buf *out, const struct command *command)
{
    buf_printf(out, "Usage: shoal %s%s%s\n\n%c%s.\n", command->name, *command->usage ? " " : "",
               command->usage, toupper((unsigned char)command->summary[0]), command->summary + 1);
    if (command->details)
        buf_printf(out, "%s\n", command->details);
    if (command->groups & GROUP_JOB) {
        buf_append_string(out, "\nJob options:\n");
        for (const struct option *option = job_options; option->name; option++)
            describe_option(out, option);
    }
    buf_append_string(out, "\nOptions:\n");
    option_list options = help_list_options(command);
    vec_each (option, &options)
        describe_option(out, *option);
    vec_free(&options);
    buf_append_string(out, "\nExample:\n");
    for (const char *line = command->example; *line;) {
        size_t size = strcspn(line, "\n");
        buf_printf(out, "  %.*s\n", (int)size, line);
        line += size + (line[size] == '\n');
    }
}

void help_describe_family(struct buf *out, const char *word)
{
    for (const struct command *command = commands; command->name; command++) {
        if (!command_is_in_family(command, word))
            continue;
        if (out->size > 0)
            buf_append_string(out, "\n");
        help_describe(out, command);
    }
}

bool command_help(struct invocation *it, struct error *error)
{
    const string_vec *words = &it->arguments.words;
    struct buf text = {0};
    if (words->count == 0) {
        help_describe_all(&text);
    } else if (words->count == 1 && commands_have_family(words->items[0])) {
        help_describe_family(&text, words->items[0]);
    } else {
        char *name[] = {words->items[0], words->count > 1 ? words->items[1] : NULL, NULL};
        char **at = name;
        const struct command *command = command_find(&at, error);
        if (!command)
            return false;
        help_describe(&text, command);
    }
    fputs(buf_text(&text), stdout);
    buf_free(&text);
    return true;
}
