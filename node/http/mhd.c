#include "node/http/mhd.h"

#include <dlfcn.h>
#include <string.h>

#define LIBRARY "libmicrohttpd.so.12"

static const struct symbol {
    const char *name;
    size_t offset;
} symbols[] = {
#define MHD_SYMBOL(name) {"MHD_" #name, offsetof(struct mhd, name)},
    MHD_FUNCTIONS(MHD_SYMBOL)
#undef MHD_SYMBOL
};

bool mhd_load(struct mhd *mhd, struct error *error)
{
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!library)
        return error_failed(error, "--http: %s; install libmicrohttpd (libmicrohttpd12 on Debian)",
                            dlerror());
    const char *missing = NULL;
    for (size_t i = 0; i < COUNT_OF(symbols) && !missing; i++) {
        void *function = dlsym(library, symbols[i].name);
        memcpy((char *)mhd + symbols[i].offset, &function, sizeof(function));
        missing = function ? NULL : symbols[i].name;
    }
    dlclose(library);
    return !missing || error_failed(error, "--http: " LIBRARY " has no %s: upgrade it", missing);
}
