/* A linked library: its constructor runs before a preloaded one's, and its destructor after. */
#include <nvtx3/nvToolsExt.h>
#include <zprof.h>

int library_push(const char *name)
{
    return nvtxRangePushA(name);
}

__attribute__((constructor)) static void at_load(void)
{
    nvtxRangePushA("library constructor");
    nvtxRangePop();
}

__attribute__((destructor)) static void at_unload(void)
{
    ZPROF_ZONE("library destructor");
}
