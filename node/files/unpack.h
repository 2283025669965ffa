/* Writing a pack's files below a directory, and nowhere else. Each file appears whole or not at
 * all. It blocks. */
#pragma once

#include "node/files/pack.h"

#include <stdatomic.h>
#include <sys/stat.h>

/* Of a file that is still being written. */
#define UNPACK_DRAFT_PREFIX ".shoal-draft-"

enum {
    MAX_SHARED_FILES = 2 /* a --stdout and a --stderr */
};

struct unpacking {
    int directory;
    uint64_t draft_number; /* of this pack alone; a second try clears what the first left */
    bool is_durable;       /* wait for the disk */
    int64_t mark_s;        /* if not 0, files get a time in this second: see unpack_left_it_so() */
    const atomic_bool *cancelled; /* may be NULL */
    /* Paths that other packs add to as well, or NULL. They are appended to, once all else is
     * written and the pack has proved sound, so that a second try does not repeat them. */
    char *shared[MAX_SHARED_FILES];

    bool damaged; /* the failure was the pack's */
};

bool unpack(struct unpacking *unpacking, FILE *pack, const struct digest *digest,
            struct error *error);
/* Whether the file was put at this path with this mark, and not written to since. */
bool unpack_left_it_so(const char *path, const struct stat *status, int64_t mark_s);
/* Makes the folders that a plain path lies in. */
bool unpack_make_parents(int directory, const char *path, struct error *error);
uint64_t unpack_modified_ns(const struct stat *status);
