#include "tools/import/slurm.h"

#include <ctype.h>

enum {
    PIECE_BYTES = 64 << 10, /* Linux takes no argument above 128 KiB */
};

/* Writes its arguments to a file that it unlinks at once, so that nothing is left however the task
 * ends, and then becomes the interpreter. That need not be on a file system that allows programs.
 */
#define LAUNCHER                                                                                   \
    "f=$(command -p mktemp) && printf %%s \"$@\" >\"$f\" && exec 9<\"$f\" && command -p rm "       \
    "\"$f\" && %sexec %s /proc/$$/fd/9%s"

static void append_quoted(struct buf *out, const char *word)
{
    buf_append_string(out, out->size ? " '" : "'");
    for (; *word; word++)
        buf_append(out, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
    buf_append_string(out, "'");
}

/* As the kernel reads the line: a program, and all the rest as one argument. */
static const char *read_interpreter(struct importer *importer, const struct directive *at)
{
    const char *line = importer_trim(importer, at->value + 2, strcspn(at->value + 2, "\n"));
    size_t size = strcspn(line, BLANKS);
    if (size == 0)
        importer_refuse(importer, at, "'#!' names no interpreter: write #!/bin/bash");
    struct buf words = {0};
    append_quoted(&words, importer_trim(importer, line, size));
    if (line[size])
        append_quoted(&words, line + size + strspn(line + size, BLANKS));
    return importer_keep(importer, &words);
}

static bool names_shell(struct importer *importer, const char *script)
{
    const char *rest = importer_trim(importer, script + 2, strcspn(script + 2, "\n"));
    for (const char *word; (word = importer_next_item(importer, &rest, BLANKS));)
        if (import_is_one_of(basename(word), "sh bash dash ash ksh zsh"))
            return true;
    return false;
}

/* The runner describes the job as one task with all the cpus. */
static const char *describe_tasks(const struct slurm *slurm)
{
    long long tasks = slurm->tasks;
    if (tasks == 1)
        return "";
    return importer_format(slurm->importer,
                           "export SLURM_NTASKS=%lld SLURM_NPROCS=%lld SLURM_TASKS_PER_NODE=%lld "
                           "SLURM_NTASKS_PER_NODE=%lld SLURM_CPUS_PER_TASK=%lld && ",
                           tasks, tasks, tasks, tasks, (long long)slurm->cpus_per_task);
}

static const char *quote_arguments(struct importer *importer)
{
    const string_vec *arguments = importer->request->arguments;
    if (!arguments || arguments->count == 0)
        return "";
    struct buf words = {0};
    vec_each (argument, arguments)
        append_quoted(&words, *argument);
    if (words.size > PIECE_BYTES)
        importer_refuse(importer, &(struct directive){.line = 1},
                        "a script's arguments are at most %d KiB: put them in a file",
                        PIECE_BYTES >> 10);
    return importer_format(importer, " %s", importer_keep(importer, &words));
}

static void add_command(struct slurm *slurm, const struct directive *script)
{
    struct importer *importer = slurm->importer;
    const char *launcher =
        importer_format(importer, LAUNCHER, describe_tasks(slurm),
                        read_interpreter(importer, script), quote_arguments(importer));
    const char *const words[] = {"/bin/sh", "-c", launcher, "sbatch"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        importer_add(importer, script, "command", words[i]);
    for (const char *rest = slurm_with_srun(slurm, script->value); *rest;) {
        size_t size = strnlen(rest, PIECE_BYTES);
        while (size > 1 && ((uint8_t)rest[size] & 0xc0) == 0x80) /* inside a character */
            size--;
        importer_add(importer, script, "command", arena_text(&importer->arena, rest, size));
        rest += size;
    }
}

static bool starts_with_word(const char *text, const char *word)
{
    return strncasecmp(text, word, strlen(word)) == 0 && strchr(BLANKS, text[strlen(word)]);
}

/* Returns whether the script has an #SBATCH line at all. */
static bool read_lines(struct slurm *slurm, const struct directive *script)
{
    struct importer *importer = slurm->importer;
    bool found = false;
    size_t first_command = 0;
    struct directive at = {"#SBATCH", .line = script->line};
    for (const char *line = script->value; *line && !importer->failed; at.line++) {
        size_t size = strcspn(line, "\n");
        const char *text = importer_trim(importer, line, size);
        bool is_exact = strncmp(line, at.key, strlen(at.key)) == 0;
        bool is_directive = is_exact || starts_with_word(text, at.key);
        found |= is_directive;
        if (is_directive && first_command)
            importer_warn(importer, &at, "ignored, as in Slurm, after the first command (line %zu)",
                          first_command);
        else if (is_exact)
            slurm_read_directive(slurm, text + strlen(at.key), at.line);
        else if (is_directive)
            importer_warn(importer, &at,
                          "ignored, as in Slurm: start the line with it, in capitals");
        else if (*text && *text != '#' && !first_command)
            first_command = at.line;
        slurm_read_step(slurm, text, at.line);
        line += size + (line[size] == '\n');
    }
    return found;
}

void slurm_import(struct importer *importer)
{
    struct directive script = {.value = importer->request->text, .line = 1};
    for (; isspace((unsigned char)*script.value); script.value++)
        script.line += *script.value == '\n';
    if (strncmp(script.value, "#!", 2) != 0) {
        importer_refuse(importer, &script, "an #SBATCH script starts with a line like #!/bin/bash");
        return;
    }
    if (strlen(script.value) > MAX_SCRIPT_BYTES)
        importer_refuse(importer, &script,
                        "a script is at most %d KiB: move the bulk to a file, and use --input",
                        MAX_SCRIPT_BYTES >> 10);
    struct slurm slurm = {importer, .is_shell = names_shell(importer, script.value)};
    if (!read_lines(&slurm, &script))
        importer_refuse(importer, &script,
                        "this script has no #SBATCH line: add one, or run it with 'shoal submit -- "
                        "./SCRIPT'");
    slurm_add_needs(&slurm);
    add_command(&slurm, &script);
    slurm_add_settings(&slurm);
    importer_set(importer, &script, "slurm_variables", "true");
    /* Dependencies are all that is checked later, with the line given here. */
    importer_hand_over(importer, slurm_option(&slurm, "--dependency").line);
    vec_free(&slurm.given);
}
