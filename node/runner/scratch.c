#include "node/runner/scratch.h"

#include "gossip/base/buf.h"
#include "node/runner/account.h"
#include "node/runner/folder.h"

#include <inttypes.h>
#include <sodium.h>
#include <string.h>

char *scratch_choose(const char *parent)
{
    uint64_t secret;
    randombytes_buf(&secret, sizeof(secret));
    struct buf path = {0};
    buf_printf(&path, "%s/shoal-task-%016" PRIx64, parent, secret);
    return buf_take_text(&path);
}

char *scratch_fallback(const char *path)
{
    struct buf fallback = {0};
    buf_printf(&fallback, "/tmp/%s", basename(path));
    return buf_take_text(&fallback);
}

void scratch_remove(const char *path, const char *user)
{
    struct account account = {0};
    if (!account_find(user, &account, NULL))
        return;
    account_take_file_rights(&account);
    char *fallback = scratch_fallback(path);
    folder_remove(path);
    if (strcmp(fallback, path) != 0)
        folder_remove(fallback);
    free(fallback);
    account_return_file_rights(&account);
    account_free(&account);
}
