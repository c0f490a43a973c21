#include "core/stacks/remote.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* For kernels without process_vm_readv, such as gVisor's before 2023. */
static size_t read_through_proc(pid_t tid, const struct iovec *parts, size_t count, char *into)
{
    char path[40];
    snprintf(path, sizeof path, "/proc/%d/mem", tid);
    int fd = open(path, O_RDONLY | O_CLOEXEC), error = fd >= 0 ? EFAULT : errno == EACCES ? EPERM : errno;
    size_t size = 0;
    for (const struct iovec *part = parts; fd >= 0 && part < parts + count; size += part++->iov_len) {
        if (pread(fd, into + size, part->iov_len, (off_t)(uintptr_t)part->iov_base) != (ssize_t)part->iov_len)
            break;
    }
    if (fd >= 0)
        close(fd);
    errno = error;
    return size;
}

size_t remote_read_parts(pid_t tid, const struct iovec *parts, size_t count, void *into)
{
    struct iovec near = {.iov_base = into};
    for (size_t index = 0; index < count; index++)
        near.iov_len += parts[index].iov_len;
    errno = EFAULT; /* for a read that ends early */
    ssize_t got = process_vm_readv(tid, &near, 1, parts, count, 0);
    return got >= 0 ? (size_t)got : errno == ENOSYS ? read_through_proc(tid, parts, count, into) : 0;
}

int remote_read_once(pid_t tid, uint64_t address, void *into, size_t size)
{
    struct iovec part = remote_part(address, size);
    return remote_read_parts(tid, &part, 1, into) == size ? 0 : errno;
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
    struct iovec far[REMOTE_LINES];
    size_t ranges = 0;
    array_each (address, footprint) {
        if (ranges && *address == address[-1] + REMOTE_LINE_BYTES)
            far[ranges - 1].iov_len += REMOTE_LINE_BYTES;
        else
            far[ranges++] = remote_part(*address, REMOTE_LINE_BYTES);
    }
    for (size_t got = remote_read_parts(tid, far, ranges, remote->lines); got >= REMOTE_LINE_BYTES;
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
