#include "core/write/memory_lock.h"

#include "core/files.h"
#include "core/format.h"
#include "core/host_guard.h"
#include "core/sample_ring.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum action { MEASURE_HOSTS, LOCK_HOSTS, UNLOCK_OURS };

/* Returns the mapping's size if it is the host's. */
static size_t act_on_mapping(const char *line, enum action action, int flags)
{
    char *rest;
    uintptr_t start = strtoul(line, &rest, 16), size = strtoul(rest + 1, NULL, 16) - start;
    bool is_ours = strstr(line, RECORDING_ENDING "/") || strstr(line, "/libzprof.so") || strstr(line, SAMPLE_RING_NAME);
    if (is_ours && action == UNLOCK_OURS)
        munlock((void *)start, size);
    /* It fails on pages that cannot be filled, having locked them, and mlockall ignores that too. */
    if (!is_ours && action == LOCK_HOSTS)
        mlock2((void *)start, size, flags & MCL_ONFAULT ? MLOCK_ONFAULT : 0);
    return is_ours ? 0 : size;
}

/* Returns the size of the host's mappings, or SIZE_MAX if they cannot be listed. */
static size_t act_on_mappings(enum action action, int flags)
{
    GUARD_HOST();
    int fd = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return SIZE_MAX;
    char text[2 * PATH_MAX];
    size_t total = 0, kept = 0;
    for (ssize_t got; (got = read(fd, text + kept, sizeof text - kept)) > 0;) {
        char *line = text, *end = text + kept + got;
        for (char *line_end; (line_end = memchr(line, '\n', end - line)); line = line_end + 1) {
            *line_end = '\0';
            total += act_on_mapping(line, action, flags);
        }
        kept = end - line;
        memmove(text, line, kept);
    }
    close(fd);
    return total;
}

int memory_lock_host(int (*lock_all)(int flags), int flags)
{
    int saved_errno = errno;
    pages_stay_unlocked();
    if (lock_all(flags) == 0) {
        act_on_mappings(UNLOCK_OURS, flags);
        return 0;
    }
    /* The kernel compares all of the address space with the limit, and zprof's rings may be what passed it. */
    struct rlimit limit;
    if (errno != ENOMEM || getrlimit(RLIMIT_MEMLOCK, &limit) != 0 ||
        act_on_mappings(MEASURE_HOSTS, flags) > limit.rlim_cur)
        return -1;
    errno = saved_errno;
    act_on_mappings(LOCK_HOSTS, flags);
    return flags & MCL_FUTURE ? lock_all(flags & ~MCL_CURRENT) : 0;
}
