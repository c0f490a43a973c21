#include "scripts/cli/sample/remote.h"

#include <errno.h>
#include <string.h>
#include <sys/uio.h>

static struct iovec far_range(uint64_t address, size_t size)
{
    return (struct iovec){(void *)(uintptr_t)address, size}; // NOLINT(performance-no-int-to-ptr)
}

int remote_read_once(pid_t tid, uint64_t address, void *into, size_t size)
{
    struct iovec near = {into, size}, far = far_range(address, size);
    ssize_t got = process_vm_readv(tid, &near, 1, &far, 1, 0);
    return got == (ssize_t)size ? 0 : got < 0 ? errno : EFAULT;
}

/* The line's place in the hash table, or the free one where it would go. */
static uint16_t *place_of(struct remote *remote, uint64_t address)
{
    for (size_t place = address / REMOTE_LINE_BYTES * 2654435761U;; place++) {
        uint16_t *slot = &remote->places[place % COUNT_OF(remote->places)];
        if (!*slot || remote->addresses[*slot - 1] == address)
            return slot;
    }
}

static void add_line(struct remote *remote, uint64_t address)
{
    uint16_t *slot = place_of(remote, address);
    remote->addresses[remote->count] = address;
    remote->is_used[remote->count] = false;
    *slot = ++remote->count;
}

void remote_begin(struct remote *remote, pid_t tid, const remote_footprint *footprint)
{
    remote->tid = tid;
    remote->error = 0;
    remote->count = 0;
    remote->last = REMOTE_LINES - 1;
    memset(remote->places, 0, sizeof remote->places);
    if (!footprint || !footprint->count)
        return;
    struct iovec near = {remote->lines, footprint->count * REMOTE_LINE_BYTES}, far[REMOTE_LINES];
    size_t ranges = 0;
    array_each (address, footprint) {
        if (ranges && *address == address[-1] + REMOTE_LINE_BYTES)
            far[ranges - 1].iov_len += REMOTE_LINE_BYTES;
        else
            far[ranges++] = far_range(*address, REMOTE_LINE_BYTES);
    }
    for (ssize_t got = process_vm_readv(tid, &near, 1, far, ranges, 0); got >= REMOTE_LINE_BYTES;
         got -= REMOTE_LINE_BYTES)
        add_line(remote, footprint->items[remote->count]);
}

static bool fetch(struct remote *remote, uint64_t address, void *into, size_t size)
{
    int error = remote->error ? remote->error : remote_read_once(remote->tid, address, into, size);
    remote->error = error == EFAULT ? 0 : error;
    return !error;
}

bool remote_read(void *context, uint64_t address, void *into, size_t size)
{
    struct remote *remote = context;
    uint64_t along_last = address - remote->addresses[remote->last];
    if (remote->last < remote->count && size == sizeof(uint64_t) && along_last <= REMOTE_LINE_BYTES - size) {
        memcpy(into, remote->lines[remote->last] + along_last, sizeof(uint64_t));
        return true;
    }
    for (uint8_t *next = into; size;) {
        size_t along = address % REMOTE_LINE_BYTES, part = MIN(size, REMOTE_LINE_BYTES - along);
        const uint16_t *slot = place_of(remote, address - along);
        if (!*slot) {
            if (remote->count == REMOTE_LINES)
                return fetch(remote, address, next, size);
            if (!fetch(remote, address - along, remote->lines[remote->count], REMOTE_LINE_BYTES))
                return false;
            add_line(remote, address - along);
        }
        remote->last = *slot - 1;
        remote->is_used[remote->last] = true;
        memcpy(next, remote->lines[*slot - 1] + along, part);
        next += part;
        address += part;
        size -= part;
    }
    return true;
}

static int compare_addresses(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

void remote_end(const struct remote *remote, remote_footprint *footprint)
{
    footprint->count = 0;
    for (size_t index = 0; index < remote->count; index++) {
        if (remote->is_used[index])
            *array_push(footprint) = remote->addresses[index];
    }
    array_sort(footprint, compare_addresses);
}
