/* Reads another process's memory, through a cache that lasts for one capture of a thread. A capture begins by fetching
 * in one system call all that the previous one used, so that it sees the thread at nearly one moment. */
#pragma once

#include "core/containers.h"

#include <sys/uio.h>

#define REMOTE_LINE_BYTES 1024
#define REMOTE_LINES 512

typedef ARRAY(uint64_t) remote_footprint;

struct remote {
    pid_t tid;
    int error;                         /* the last errno of this capture that says more than that an address is bad */
    size_t count, last;                /* the line that was last read from */
    uint16_t places[4 * REMOTE_LINES]; /* a hash table: one more than the line's index */
    uint64_t addresses[REMOTE_LINES];
    bool is_used[REMOTE_LINES];
    uint8_t lines[REMOTE_LINES][REMOTE_LINE_BYTES];
};

/* `footprint` may be NULL. */
void remote_begin(struct remote *remote, pid_t tid, const remote_footprint *footprint);
/* `context` is the remote. */
bool remote_read(void *context, uint64_t address, void *into, size_t size);
void remote_end(const struct remote *remote, remote_footprint *footprint);
/* These two pass the cache by. The first returns 0 or an errno. */
int remote_read_once(pid_t tid, uint64_t address, void *into, size_t size);
/* Reads the parts in their order, one after another into `into`. Returns how many bytes came before the first failure.
 */
size_t remote_read_parts(pid_t tid, const struct iovec *parts, size_t count, void *into);

static inline struct iovec remote_part(uint64_t address, size_t size)
{
    return (struct iovec){(void *)(uintptr_t)address, size}; // NOLINT(performance-no-int-to-ptr)
}
