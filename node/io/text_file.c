/* The two wide encodings are decoded here because iconv loads modules that small systems omit. */
#include "node/io/text_file.h"

#include "gossip/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    READ_BYTES = 64 << 10,
    BYTE_ORDER_MARK = 0xfeff,
    END_OF_DOS_FILE = 0x1a,
};

struct encoding {
    size_t unit_size;
    bool big_endian;
};

static uint32_t unit_at(const uint8_t *bytes, struct encoding encoding)
{
    uint32_t unit = 0;
    for (size_t i = 0; i < encoding.unit_size; i++)
        unit = unit << 8 | bytes[encoding.big_endian ? i : encoding.unit_size - 1 - i];
    return unit;
}

/* By the mark, or by the zero bytes around a first character that is ASCII. */
static struct encoding detect_encoding(struct slice saved)
{
    static const struct encoding wide[] = {{4, false}, {4, true}, {2, false}, {2, true}};
    for (size_t i = 0; i < COUNT_OF(wide); i++) {
        if (saved.size < wide[i].unit_size)
            continue;
        uint32_t first = unit_at(saved.data, wide[i]);
        if (first == BYTE_ORDER_MARK || (first > 0 && first < 0x80))
            return wide[i];
    }
    return (struct encoding){1};
}

static void append_utf8(struct buf *out, uint32_t code)
{
    static const uint8_t lead[] = {0, 0, 0xc0, 0xe0, 0xf0};
    size_t size = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    uint8_t *bytes = buf_extend(out, size);
    for (size_t i = size - 1; i > 0; i--, code >>= 6)
        bytes[i] = 0x80 | (code & 0x3f);
    bytes[0] = (uint8_t)(lead[size] | code);
}

static bool wide_to_utf8(struct slice saved, struct encoding encoding, struct buf *out)
{
    if (saved.size % encoding.unit_size)
        return false;
    for (size_t at = 0; at < saved.size; at += encoding.unit_size) {
        uint32_t code = unit_at(saved.data + at, encoding);
        if (encoding.unit_size == 2 && code >> 10 == 0xd800 >> 10 && at + 2 < saved.size) {
            at += 2;
            uint32_t low = unit_at(saved.data + at, encoding);
            if (low >> 10 != 0xdc00 >> 10)
                return false;
            code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
        }
        if (code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
            return false;
        append_utf8(out, code);
    }
    return true;
}

/* The size of the line at `at`, without its end. In a script, a lone \r is data. */
static size_t line_size(const char *at, bool is_script)
{
    size_t size = strcspn(at, is_script ? "\n" : "\r\n");
    return size - (size > 0 && at[size] == '\n' && at[size - 1] == '\r');
}

/* In place, so that a large file is in memory once. */
static bool tidy_lines(struct buf *text, bool any_bytes, struct error *error)
{
    if (text->size == 0)
        return true;
    char *start = (char *)text->data;
    bool is_script = any_bytes && text_starts_with(start, "#!") && strchr(start, '\n');
    if (!is_script && start[text->size - 1] == END_OF_DOS_FILE)
        buf_truncate(text, text->size - 1);
    const char *end = start + text->size;
    char *kept = start;
    size_t number = 1;
    for (const char *at = start; at < end; number++) {
        /* On any line, since people join files with cat. */
        while (!is_script && text_starts_with(at, "\xef\xbb\xbf"))
            at += 3;
        struct slice line = {(const uint8_t *)at, line_size(at, is_script)};
        at += line.size;
        if (at < end && !*at)
            return error_input(error, "line %zu holds a NUL byte, so this is not text", number);
        if (!any_bytes && !text_is_utf8(line))
            return error_input(error, "line %zu is not valid UTF-8: save the file as UTF-8",
                               number);
        memmove(kept, line.data, line.size);
        kept += line.size;
        if (at == end)
            break;
        at += text_starts_with(at, "\r\n") ? 2 : 1;
        *kept++ = '\n';
    }
    buf_truncate(text, (size_t)(kept - start));
    return true;
}

/* Takes over what was saved. */
static bool decode(struct buf *saved, bool any_bytes, struct buf *text, struct error *error)
{
    struct encoding encoding = detect_encoding(buf_slice(saved));
    bool ok = true;
    if (encoding.unit_size > 1) {
        struct buf utf8 = {0};
        ok = wide_to_utf8(buf_slice(saved), encoding, &utf8) ||
             error_input(error, "it starts like UTF-%zu, but is not: save it as UTF-8",
                         encoding.unit_size * 8);
        buf_free(saved);
        *saved = utf8;
    }
    ok = ok && tidy_lines(saved, any_bytes, error);
    if (ok && !text->data) {
        *text = *saved;
        return true;
    }
    if (ok)
        buf_append(text, saved->data, saved->size);
    buf_free(saved);
    return ok;
}

bool text_file_decode(struct slice saved, struct buf *text, struct error *error)
{
    struct buf copy = {0};
    buf_append(&copy, saved.data, saved.size);
    return decode(&copy, false, text, error);
}

static bool read_all(int fd, size_t max_bytes, struct buf *saved, struct error *error)
{
    struct stat status;
    bool is_file = fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
    size_t known_bytes = is_file ? (size_t)status.st_size : 0;
    while (MAX(known_bytes, saved->size) <= max_bytes) {
        size_t before = saved->size;
        ssize_t got = read(fd, buf_extend(saved, READ_BYTES), READ_BYTES);
        buf_truncate(saved, before + (size_t)MAX(got, 0));
        if (got == 0)
            return true;
        if (got < 0 && errno != EINTR)
            return error_input(error, "cannot read it: %s", strerror(errno));
    }
    return error_input(error, "it is larger than the limit of %zu bytes", max_bytes);
}

static bool read_fd(int fd, const char *name, size_t max_bytes, bool any_bytes, struct buf *text,
                    struct error *error)
{
    struct buf saved = {0};
    if (!read_all(fd, max_bytes, &saved, error))
        buf_free(&saved);
    else if (decode(&saved, any_bytes, text, error))
        return true;
    return error_prefix(error, "%s", name);
}

static bool read_path(const char *path, size_t max_bytes, bool any_bytes, struct buf *text,
                      struct error *error)
{
    if (strcmp(path, "-") == 0)
        return read_fd(STDIN_FILENO, text_file_name(path), max_bytes, any_bytes, text, error);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_input(error, "cannot open %s: %s", path, strerror(errno));
    bool ok = read_fd(fd, path, max_bytes, any_bytes, text, error);
    close(fd);
    return ok;
}

bool text_file_read_fd(int fd, const char *name, size_t max_bytes, struct buf *text,
                       struct error *error)
{
    return read_fd(fd, name, max_bytes, false, text, error);
}

bool text_file_read(const char *path, size_t max_bytes, struct buf *text, struct error *error)
{
    return read_path(path, max_bytes, false, text, error);
}

bool text_file_read_bytes(const char *path, size_t max_bytes, struct buf *text, struct error *error)
{
    return read_path(path, max_bytes, true, text, error);
}

const char *text_file_name(const char *path)
{
    return strcmp(path, "-") == 0 ? "standard input" : path;
}
