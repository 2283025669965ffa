#include "tools/cli/spool.h"

#include "node/io/disk_space.h"
#include "node/io/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static bool open_file(struct spool *spool)
{
    char *path = paths_join(paths_scratch_parent(), "shoal-run-XXXXXX");
    spool->fd = mkostemp(path, O_CLOEXEC);
    spool->is_open = spool->fd >= 0;
    if (spool->is_open)
        unlink(path);
    free(path);
    return spool->is_open;
}

bool spool_add(struct spool *spool, struct copy *copy, spool_piece_vec *pieces)
{
    for (enum output_stream stream = 0; stream < OUTPUT_STREAM_COUNT; stream++) {
        struct buf *bytes = &copy->pending[stream];
        if (bytes->size == 0)
            continue;
        if (spool->size + bytes->size > MAX_SPOOL_BYTES ||
            disk_space_of(paths_scratch_parent()).spare_bytes < bytes->size ||
            (!spool->is_open && !open_file(spool)) ||
            pwrite(spool->fd, bytes->data, bytes->size, (off_t)spool->size) != (ssize_t)bytes->size)
            return false;
        vec_push(pieces, (struct spool_piece){stream, spool->size, bytes->size});
        spool->size += bytes->size;
        spool->waiting_bytes += bytes->size;
        buf_free(bytes);
    }
    return true;
}

bool spool_print(struct spool *spool, spool_piece_vec *pieces, struct stream *stream,
                 struct error *error)
{
    struct buf bytes = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < pieces->count; i++) {
        const struct spool_piece *piece = &pieces->items[i];
        buf_truncate(&bytes, 0);
        if (pread(spool->fd, buf_extend(&bytes, piece->size), piece->size, (off_t)piece->offset) !=
            (ssize_t)piece->size)
            ok = error_failed(error, "cannot read its temporary file: %s", strerror(errno));
        ok = ok && stream_write(stream, piece->stream, buf_slice(&bytes), error);
        spool->waiting_bytes -= piece->size;
    }
    if (spool->waiting_bytes == 0)
        spool_close(spool);
    buf_free(&bytes);
    vec_free(pieces);
    return ok;
}

void spool_close(struct spool *spool)
{
    if (spool->is_open)
        close(spool->fd);
    *spool = (struct spool){0};
}
