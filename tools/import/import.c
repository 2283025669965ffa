/* Tells the formats apart by how a file begins. */
#include "tools/import/condor.h"
#include "tools/import/slurm.h"

static const char *next_line(const char *at)
{
    at += strcspn(at, "\n");
    return at + strspn(at, BLANKS);
}

static bool starts_with(const char *text, const char *start)
{
    return strncasecmp(text, start, strlen(start)) == 0;
}

static bool is_queue_statement(const char *line)
{
    return starts_with(line, "queue") && strchr(BLANKS, line[strlen("queue")]);
}

static bool is_assignment(const char *line)
{
    size_t size = strspn(line, "+" CONDOR_NAME_CHARACTERS);
    return size > 0 && line[size + strspn(line + size, " \t")] == '=';
}

enum import_format import_format_of(const char *text)
{
    const char *start = text + strspn(text, BLANKS);
    const char *first = start;
    while (*first == '#')
        first = next_line(first);
    bool has_directive = false;
    bool has_queue = false;
    bool may_be_json = *first && strchr("{[/`", *first);
    for (const char *line = start; *line && !(may_be_json && line == first);
         line = next_line(line)) {
        has_directive |= starts_with(line, "#SBATCH");
        has_queue |= is_queue_statement(line);
    }
    if (may_be_json)
        return has_directive ? IMPORT_SLURM : IMPORT_NONE;
    bool is_script = starts_with(start, "#!") &&
                     !memmem(start, strcspn(start, "\n"), "condor", strlen("condor"));
    if (has_queue && !is_script)
        return IMPORT_HTCONDOR;
    if (has_directive || is_script)
        return IMPORT_SLURM;
    return is_assignment(first) ? IMPORT_HTCONDOR : IMPORT_NONE;
}

static int compare_lines(const void *left, const void *right)
{
    return strverscmp(*(char *const *)left, *(char *const *)right);
}

bool import_jobs(const struct import_request *request, string_vec *warnings, struct error *error)
{
    struct importer importer = {request, warnings, error};
    importer_next(&importer);
    if (strlen(request->text) > MAX_IMPORT_BYTES)
        importer_refuse(&importer, &(struct directive){.line = 1},
                        "a file in this format is at most %d MiB: split it",
                        MAX_IMPORT_BYTES >> 20);
    else if (import_format_of(request->text) == IMPORT_SLURM)
        slurm_import(&importer);
    else
        condor_import(&importer);
    vec_sort(warnings, compare_lines);
    importer_free(&importer);
    return !importer.failed;
}
