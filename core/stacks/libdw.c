#include "core/stacks/libdw.h"

#include "core/log.h"

#include <dlfcn.h>
#include <pthread.h>

struct libdw dw;
static bool is_loaded;

static void load(void)
{
    void *library = dlopen("libdw.so.1", RTLD_NOW | RTLD_LOCAL);
#define AND_FIND(name) &&(dw.name = dlsym(library, #name))
    is_loaded = library LIBDW_FUNCTIONS(AND_FIND);
    if (is_loaded)
        dw.elf_version(EV_CURRENT);
    else
        log_warn("call sites are shown as module+offset, and samples without stacks: %s. For functions and lines, "
                 "install libdw (libdw1 on Debian and Ubuntu, elfutils-libs elsewhere)",
                 dlerror());
}

bool libdw_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return is_loaded;
}
