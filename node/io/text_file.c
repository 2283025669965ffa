/* The two wide encodings are decoded here because iconv loads modules that small systems omit. */
#include "node/io/text_file.h"

#include "gossip/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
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

static bool append_lines(struct slice utf8, struct buf *text, struct error *error)
{
    if (utf8.size > 0 && utf8.data[utf8.size - 1] == END_OF_DOS_FILE)
        utf8.size--;
    for (size_t at = 0, number = 1; at < utf8.size; number++) {
        /* On any line, since people join files with cat. */
        while (utf8.size - at >= 3 && memcmp(utf8.data + at, "\xef\xbb\xbf", 3) == 0)
            at += 3;
        struct slice line = {utf8.data + at, 0};
        for (; at < utf8.size && utf8.data[at] != '\n' && utf8.data[at] != '\r'; at++)
            line.size++;
        if (memchr(line.data, 0, line.size))
            return error_input(error, "line %zu holds a NUL byte, so this is not text", number);
        if (!text_is_utf8(line))
            return error_input(error, "line %zu is not valid UTF-8: save the file as UTF-8",
                               number);
        buf_append(text, line.data, line.size);
        if (at == utf8.size)
            break;
        buf_append(text, "\n", 1);
        bool crlf = utf8.data[at] == '\r' && at + 1 < utf8.size && utf8.data[at + 1] == '\n';
        at += crlf ? 2 : 1;
    }
    return true;
}

bool text_file_decode(struct slice saved, struct buf *text, struct error *error)
{
    struct encoding encoding = detect_encoding(saved);
    if (encoding.unit_size == 1)
        return append_lines(saved, text, error);
    struct buf utf8 = {0};
    bool ok = wide_to_utf8(saved, encoding, &utf8)
                  ? append_lines(buf_slice(&utf8), text, error)
                  : error_input(error, "it starts like UTF-%zu, but is not: save it as UTF-8",
                                encoding.unit_size * 8);
    buf_free(&utf8);
    return ok;
}

static bool read_all(int fd, size_t max_bytes, struct buf *saved, struct error *error)
{
    for (;;) {
        size_t before = saved->size;
        ssize_t got = read(fd, buf_extend(saved, READ_BYTES), READ_BYTES);
        buf_truncate(saved, before + (size_t)MAX(got, 0));
        if (got == 0)
            return true;
        if (got < 0 && errno != EINTR)
            return error_input(error, "cannot read it: %s", strerror(errno));
        if (saved->size > max_bytes)
            return error_input(error, "it is larger than the limit of %zu bytes", max_bytes);
    }
}

bool text_file_read_fd(int fd, const char *name, size_t max_bytes, struct buf *text,
                       struct error *error)
{
    struct buf saved = {0};
    bool ok =
        read_all(fd, max_bytes, &saved, error) && text_file_decode(buf_slice(&saved), text, error);
    buf_free(&saved);
    return ok || error_prefix(error, "%s", name);
}

bool text_file_read(const char *path, size_t max_bytes, struct buf *text, struct error *error)
{
    if (strcmp(path, "-") == 0)
        return text_file_read_fd(STDIN_FILENO, text_file_name(path), max_bytes, text, error);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_input(error, "cannot open %s: %s", path, strerror(errno));
    bool ok = text_file_read_fd(fd, path, max_bytes, text, error);
    close(fd);
    return ok;
}

const char *text_file_name(const char *path)
{
    return strcmp(path, "-") == 0 ? "standard input" : path;
}
