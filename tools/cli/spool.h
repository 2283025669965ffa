/* A temporary file for output that `shoal run` has to take before its turn to be printed. */
#pragma once

#include "tools/cli/stream.h"

enum {
    MAX_SPOOL_BYTES = 1 << 30
};

struct spool_piece {
    enum output_stream stream;
    uint64_t offset;
    size_t size;
};

typedef VEC(struct spool_piece) spool_piece_vec;

/* Zero is an empty one. */
struct spool {
    bool is_open;
    int fd;
    uint64_t size;
    uint64_t waiting_bytes; /* not yet printed; the file is emptied when there are none */
};

/* Moves the copy's pending bytes here. False if there is no room, and then some stay pending. */
bool spool_add(struct spool *spool, struct copy *copy, spool_piece_vec *pieces);
/* Prints the pieces, and frees them. */
bool spool_print(struct spool *spool, spool_piece_vec *pieces, struct stream *stream,
                 struct error *error);
void spool_close(struct spool *spool);
