#include "core/call_kinds.h"

#include <fnmatch.h>

/* The first that fits counts. */
static const struct family {
    const char *pattern;
    enum call_kind kind;
} families[] = {
    {"cu*GraphLaunch", CALL_GRAPH_LAUNCH},
    {"cu*Graph*", CALL_OTHER},
    {"cu*LaunchHostFunc*", CALL_OTHER},
    {"cuLaunch*", CALL_LAUNCH},
    {"cudaLaunch*", CALL_LAUNCH},
    {"cu*Memcpy*", CALL_COPY},
    {"cu*Memset*", CALL_MEMSET},
    {"cudaMalloc*", CALL_ALLOCATE},
    {"cuMemAlloc*", CALL_ALLOCATE},
    {"cu*HostAlloc", CALL_ALLOCATE},
    {"cuMemCreate", CALL_ALLOCATE},
    {"cu*Array*Create", CALL_ALLOCATE},
    {"cudaFree*", CALL_FREE},
    {"cuMemFree*", CALL_FREE},
    {"cuMemRelease", CALL_FREE},
    {"cu*ArrayDestroy", CALL_FREE},
    {"cu*Synchronize", CALL_SYNC},
    {"*", CALL_OTHER},
};

enum call_kind call_kind_of(const char *name)
{
    const struct family *family = families;
    while (fnmatch(family->pattern, name, 0) != 0)
        family++;
    return family->kind;
}
