#include "core/call_kinds.h"

#include <fnmatch.h>
#include <string.h>

/* What follows the prefix "cuda", "cu" or "hip". The first that fits counts. */
static const struct family {
    char pattern[20];
    enum call_kind kind;
} families[] = {
    {"*GraphLaunch", CALL_GRAPH_LAUNCH},
    {"*Graph*", CALL_OTHER},
    {"*LaunchHostFunc*", CALL_OTHER},
    {"Launch*", CALL_LAUNCH},
    {"*Launch*Kernel*", CALL_LAUNCH},
    {"*Memcpy*", CALL_COPY},
    {"*Memset*", CALL_MEMSET},
    {"Malloc*", CALL_ALLOCATE},
    {"ExtMalloc*", CALL_ALLOCATE},
    {"MemAlloc*", CALL_ALLOCATE},
    {"*HostAlloc", CALL_ALLOCATE},
    {"HostMalloc", CALL_ALLOCATE},
    {"MemCreate", CALL_ALLOCATE},
    {"*Array*Create", CALL_ALLOCATE},
    {"Free*", CALL_FREE},
    {"HostFree", CALL_FREE},
    {"MemFree*", CALL_FREE},
    {"MemRelease", CALL_FREE},
    {"*ArrayDestroy", CALL_FREE},
    {"*Synchronize", CALL_SYNC},
    {"EventRecord*", CALL_EVENT_RECORD},
    {"StreamWaitEvent", CALL_STREAM_WAIT},
    {"*", CALL_OTHER},
};

static size_t prefix_length(const char *name)
{
    return !strncmp(name, "cuda", 4) ? 4 : !strncmp(name, "cu", 2) ? 2 : !strncmp(name, "hip", 3) ? 3 : 0;
}

bool call_is_of_gpu_api(const char *name)
{
    size_t prefix = prefix_length(name);
    return prefix && name[prefix] >= 'A' && name[prefix] <= 'Z';
}

enum call_kind call_kind_of(const char *name)
{
    size_t prefix = prefix_length(name);
    if (!prefix)
        return CALL_OTHER;
    const struct family *family = families;
    while (fnmatch(family->pattern, name + prefix, 0) != 0)
        family++;
    return family->kind;
}
