#include "tools/cli/program_finder.h"

#include "gossip/base/text.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    FIRST_LINE_BYTES = 256, /* as much as the kernel reads */
    MAX_LINE_WORDS = FIRST_LINE_BYTES / 2,
};

static bool is_system_folder(const char *folder, size_t size)
{
    static const char *const usual[] = {
        "/usr/local/sbin", "/usr/local/bin",   "/usr/sbin", "/usr/bin", "/sbin", "/bin",
        "/usr/games",      "/usr/local/games", "/snap/bin",
    };
    while (size > 0 && folder[size - 1] == '/')
        size--;
    for (size_t i = 0; i < COUNT_OF(usual); i++)
        if (strlen(usual[i]) == size && memcmp(usual[i], folder, size) == 0)
            return true;
    return false;
}

static bool is_file(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

/* Links stay unresolved: a venv's python is one, and knows its venv by the link's path. */
static char *search_path(const char *name, const char *directory)
{
    struct buf path = {0};
    for (const char *folder = getenv("PATH"); folder;) {
        size_t size = strcspn(folder, ":");
        buf_truncate(&path, 0);
        if (*folder != '/' && directory)
            buf_printf(&path, "%s/", directory);
        buf_printf(&path, "%.*s%s%s", (int)size, folder, size && folder[size - 1] != '/' ? "/" : "",
                   name);
        if (*buf_text(&path) == '/' && is_file(buf_text(&path)) &&
            access(buf_text(&path), X_OK) == 0) {
            if (is_system_folder(folder, size))
                break;
            return buf_take_text(&path);
        }
        folder = folder[size] ? folder + size + 1 : NULL;
    }
    buf_free(&path);
    return NULL;
}

/* What `env [-S] [NAME=VALUE]... PROGRAM` runs. The first word for any other command, and NULL if
 * env might not search this process's PATH. */
static const char *past_env(char *const *words, size_t count)
{
    if (count == 0)
        return NULL;
    if (strcmp(words[0], "env") != 0 && strcmp(words[0], "/usr/bin/env") != 0 &&
        strcmp(words[0], "/bin/env") != 0)
        return words[0];
    for (size_t i = 1; i < count && !text_starts_with(words[i], "PATH="); i++)
        if (strcmp(words[i], "-S") != 0 && !strchr(words[i], '='))
            return *words[i] == '-' ? NULL : past_env(words + i, count - i);
    return NULL;
}

/* Cuts the line into words, and adds as many as fit. Returns their new count. */
static size_t add_words(char *words[MAX_LINE_WORDS], size_t count, char *line)
{
    char *rest;
    for (char *word = strtok_r(line, " \t", &rest); word && count < MAX_LINE_WORDS;
         word = strtok_r(NULL, " \t", &rest))
        words[count++] = word;
    return count;
}

static char *search_for_interpreter(const char *script, const char *directory)
{
    struct buf path = {0};
    if (*script != '/' && directory)
        buf_printf(&path, "%s/", directory);
    buf_append_string(&path, script);
    int fd = is_file(buf_text(&path)) ? open(buf_text(&path), O_RDONLY | O_CLOEXEC) : -1;
    buf_free(&path);
    if (fd < 0)
        return NULL;
    char line[FIRST_LINE_BYTES + 1] = {0};
    bool is_script = read(fd, line, FIRST_LINE_BYTES) > 0 && text_starts_with(line, "#!");
    close(fd);
    if (!is_script)
        return NULL;
    line[strcspn(line, "\n")] = '\0';
    char *words[MAX_LINE_WORDS];
    const char *name = past_env(words, add_words(words, 0, line + 2));
    return name && !strchr(name, '/') ? search_path(name, directory) : NULL;
}

static bool sets_path(const string_vec *variables)
{
    vec_each (variable, variables)
        if (text_starts_with(*variable, "PATH="))
            return true;
    return false;
}

/* An imported script's command has "-S python3 -u" as one word, as its #! line gives it to env.
 * The answer may lie in `room`. */
static const char *program_of(const string_vec *command, char room[FIRST_LINE_BYTES])
{
    char *words[MAX_LINE_WORDS];
    size_t count = 0;
    while (count < MIN(command->count, MAX_LINE_WORDS)) {
        if (text_starts_with(command->items[count], "-S ")) {
            snprintf(room, FIRST_LINE_BYTES, "%s", command->items[count]);
            return past_env(words, add_words(words, count, room));
        }
        words[count] = command->items[count];
        count++;
    }
    return past_env(words, count);
}

void program_finder_fill(struct program_finder *finder, struct job_spec *spec,
                         const char *directory)
{
    char room[FIRST_LINE_BYTES];
    const char *word = program_of(&spec->command, room);
    if (!word || spec->clean_env || sets_path(&spec->env))
        return;
    struct buf question = {0};
    buf_append(&question, word, strlen(word) + 1);
    buf_append_string(&question, directory ? directory : "");
    struct key key = key_of_bytes(buf_slice(&question));
    buf_free(&question);
    char *answer = map_get(&finder->answers, key);
    if (!answer) {
        answer = (strchr(word, '/') ? search_for_interpreter : search_path)(word, directory);
        answer = answer ? answer : alloc_string("");
        map_put(&finder->answers, key, answer);
    }
    free(spec->program);
    spec->program = *answer ? alloc_string(answer) : NULL;
}

void program_finder_free(struct program_finder *finder)
{
    map_free_values(&finder->answers);
}
