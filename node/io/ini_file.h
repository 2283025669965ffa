/* An INI file as a list of entries. docs/agent.md has the syntax. */
#pragma once

#include "gossip/base/error.h"
#include "gossip/base/vec.h"

enum {
    MAX_INI_FILE_BYTES = 1 << 20
};

struct ini_entry {
    size_t line;
    char *section; /* empty before the first */
    char *key;
    /* The value, without comments: a text for the key's own line, and one for each line that
     * continues it. None for a key that stands alone. */
    string_vec parts;
};

typedef VEC(struct ini_entry) ini_entry_vec;

/* A line that is indented more than the last key continues it, unless it assigns to a word that
 * `is_key`. The caller frees the entries either way. An error names the file and the line. */
bool ini_file_read(const char *path, bool (*is_key)(const char *word), ini_entry_vec *entries,
                   struct error *error);
void ini_entries_free(ini_entry_vec *entries);
