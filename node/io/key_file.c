#include "node/io/key_file.h"

#include "node/io/file.h"
#include "node/io/text_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    KEY_DIGITS = 2 * KEY_SIZE,
    KEY_LINE_SIZE = KEY_DIGITS + 1,
    MAX_KEY_FILE_BYTES = 64 << 10,
};

static bool make_line(char line[KEY_LINE_SIZE], struct error *error)
{
    if (sodium_init() < 0)
        return error_failed(error, "cannot make a key: the system gives no random numbers");
    uint8_t secret[KEY_SIZE];
    randombytes_buf(secret, KEY_SIZE);
    sodium_bin2hex(line, KEY_LINE_SIZE, secret, KEY_SIZE);
    line[KEY_DIGITS] = '\n';
    sodium_memzero(secret, KEY_SIZE);
    return true;
}

bool key_file_generate(int fd, struct error *error)
{
    struct stat status;
    if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && fchmod(fd, 0600) != 0)
        return error_failed(error, "cannot make the key's file private: %s; use a file of your own",
                            strerror(errno));
    char line[KEY_LINE_SIZE];
    if (!make_line(line, error))
        return false;
    bool written = file_write_all(fd, (struct slice){(uint8_t *)line, sizeof(line)});
    if (!written)
        error_failed(error, "cannot write the key: %s", strerror(errno));
    sodium_memzero(line, sizeof(line));
    return written;
}

/* Errors never quote the line, since it may be most of a key. */
static bool parse_line(char *line, struct keyring *keys, struct error *error)
{
    line[strcspn(line, "#")] = '\0';
    if (line[strspn(line, " \t")] == '\0')
        return true;
    uint8_t secret[KEY_SIZE];
    size_t size = 0;
    bool sound = sodium_hex2bin(secret, KEY_SIZE, line, strlen(line), " \t", &size, NULL) == 0 &&
                 size == KEY_SIZE;
    bool added = sound && keyring_add(keys, secret);
    sodium_memzero(secret, KEY_SIZE);
    if (!sound)
        return error_input(error,
                           "this is not a key of %d hexadecimal digits: copy the cluster's key "
                           "file again, or make one with 'shoal keygen'",
                           KEY_DIGITS);
    return added || error_input(error, "there are more than %d keys: remove old ones", MAX_KEYS);
}

static bool parse(char *text, const char *path, struct keyring *keys, struct error *error)
{
    for (size_t number = 1; text; number++)
        if (!parse_line(strsep(&text, "\n"), keys, error))
            return error_prefix(error, "key file %s, line %zu", path, number);
    if (keys->count == 0)
        return error_input(error, "key file %s holds no key: make one with 'shoal keygen > %s'",
                           path, path);
    return true;
}

static bool check_file(int fd, const char *path, struct error *error)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
        return error_input(error, "key file %s is not a regular file: make one with 'shoal keygen'",
                           path);
    if (status.st_mode & (S_IRGRP | S_IWGRP | S_IROTH | S_IWOTH))
        return error_input(error,
                           "key file %s can be read or changed by other users (mode %04o): run "
                           "'chmod 600 %s'",
                           path, (unsigned)(status.st_mode & 07777), path);
    return true;
}

bool key_file_read(const char *path, struct keyring *keys, struct error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return error_input(error,
                           "cannot read key file %s: %s; copy the cluster's key there, or start a "
                           "new cluster with 'shoal keygen > %s'",
                           path, strerror(errno), path);
    struct buf text = {0};
    struct keyring fresh = {0};
    bool sound = check_file(fd, path, error) &&
                 text_file_read_fd(fd, path, MAX_KEY_FILE_BYTES, &text, error) &&
                 parse((char *)text.data, path, &fresh, error);
    close(fd);
    if (sound)
        *keys = fresh;
    keyring_wipe(&fresh);
    if (text.data)
        sodium_memzero(text.data, text.size);
    buf_free(&text);
    return sound;
}

bool key_file_read_or_make(const char *path, struct keyring *keys, struct error *error)
{
    if (access(path, F_OK) != 0 && errno == ENOENT) {
        char line[KEY_LINE_SIZE];
        bool made = make_line(line, error) &&
                    file_replace(path, (struct slice){(uint8_t *)line, sizeof(line)}, error);
        sodium_memzero(line, sizeof(line));
        if (!made)
            return false;
    }
    return key_file_read(path, keys, error);
}
