/* A directory server that is down, for LD_PRELOAD. While the file STUCK_ACCOUNTS exists, each
 * look-up of an account adds a byte to it, and waits for it to be removed. */
#include "tools/bench/stuck.h"

#include <dlfcn.h>
#include <pwd.h>
#include <string.h>

#define CALL_WHEN_FREE(function, ...)                                                              \
    __typeof__(function) *real;                                                                    \
    void *symbol = dlsym(RTLD_NEXT, #function);                                                    \
    memcpy(&real, &symbol, sizeof(real));                                                          \
    wait_while_stuck("STUCK_ACCOUNTS");                                                            \
    return real(__VA_ARGS__)

struct passwd *getpwnam(const char *name)
{
    CALL_WHEN_FREE(getpwnam, name);
}

int getpwnam_r(const char *name, struct passwd *resultbuf, char *buffer, size_t buflen,
               struct passwd **result)
{
    CALL_WHEN_FREE(getpwnam_r, name, resultbuf, buffer, buflen, result);
}

int getpwuid_r(uid_t uid, struct passwd *resultbuf, char *buffer, size_t buflen,
               struct passwd **result)
{
    CALL_WHEN_FREE(getpwuid_r, uid, resultbuf, buffer, buflen, result);
}
