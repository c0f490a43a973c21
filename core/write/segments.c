#include "core/write/segments.h"

#include "core/log.h"
#include "core/shield.h"
#include "core/write/storage.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/uio.h>
#include <unistd.h>

#define LARGEST_SEGMENT (32 * MIB)
#define SMALL_SEGMENT (4 * MIB)
#define FEWEST_SEGMENTS 8
#define BATCH_BLOCKS 16
#define RETRY_NS (250 * NS_PER_MS)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned oldest, newest;
static uint64_t newest_size;
static int64_t retry_at_ns;
static uint64_t segment_size = LARGEST_SEGMENT;
static unsigned most_segments = UINT32_MAX;

void segments_set_limit(uint64_t bytes)
{
    segment_size = bytes ? MIN(LARGEST_SEGMENT, bytes / FEWEST_SEGMENTS) : LARGEST_SEGMENT;
    most_segments = bytes ? MIN(bytes / segment_size, UINT32_MAX) : UINT32_MAX;
}

unsigned segments_over_limit(void)
{
    unsigned first = __atomic_load_n(&oldest, __ATOMIC_ACQUIRE);
    unsigned count = __atomic_load_n(&newest, __ATOMIC_ACQUIRE) - first + 1;
    return count > most_segments ? count - most_segments : 0;
}

unsigned segments_first_wanted(void)
{
    /* Each retirement rewrites the checkpoint, which can outweigh a small segment, so those go two at a time. */
    return oldest + segments_over_limit() + (segment_size < SMALL_SEGMENT);
}

void segments_delete_before(unsigned number)
{
    int directory = storage_open(".", O_RDONLY | O_DIRECTORY);
    if (directory < 0)
        return;
    for (; oldest < number; __atomic_store_n(&oldest, oldest + 1, __ATOMIC_RELEASE)) {
        char name[32];
        snprintf(name, sizeof name, SEGMENT_FILE, oldest);
        unlinkat(directory, name, 0);
    }
    close(directory);
}

static void start_segment(void)
{
    __atomic_store_n(&newest, newest + 1, __ATOMIC_RELEASE);
    newest_size = 0;
}

/* Appends as many whole pieces as the disk takes, and returns their number or a negative errno. */
static int append(const struct iovec *pieces, int count)
{
    char name[32];
    snprintf(name, sizeof name, SEGMENT_FILE, newest);
    int fd = storage_open(name, O_WRONLY | O_CREAT);
    if (fd < 0)
        return fd;
    ssize_t left = pwritev(fd, pieces, count, newest_size);
    int result = left < 0 ? -errno : 0;
    for (; result >= 0 && result < count && left >= (ssize_t)pieces[result].iov_len; result++) {
        left -= pieces[result].iov_len;
        newest_size += pieces[result].iov_len;
        __atomic_fetch_add(&storage_state->drained_bytes, pieces[result].iov_len, __ATOMIC_RELEASE);
    }
    if (result == 0) /* a short write does not say why; the next byte does */
        result = pwrite(fd, "", 1, newest_size + left) < 0 ? -errno : -EIO;
    if (result < count)
        (void)!ftruncate(fd, newest_size);
    close(fd);
    shield_discard_signal_of(-result);
    return result;
}

static int drain_batch(struct ring *ring, uint32_t available)
{
    if (newest_size + BLOCK_BYTES > segment_size)
        start_segment();
    struct iovec pieces[BATCH_BLOCKS];
    int count = 0;
    for (uint64_t size = newest_size;
         count < (int)MIN(available, BATCH_BLOCKS) && size + BLOCK_BYTES <= segment_size;) {
        struct block *block = ring_block(ring, ring->tail + count);
        block_add_checksums(block);
        pieces[count] = (struct iovec){block, sizeof *block + block->size};
        size += pieces[count++].iov_len;
    }
    int drained = append(pieces, count);
    if (drained == -EFBIG && newest_size) { /* a limit on one file's size need not end the recording */
        start_segment();
        return 0;
    }
    for (int index = 0; index < drained; index++) {
        __atomic_store_n(&ring_block(ring, ring->tail)->magic, 0, __ATOMIC_RELAXED);
        __atomic_store_n(&ring->tail, ring->tail + 1, __ATOMIC_RELEASE); /* ring_backlog() acquires */
    }
    return drained;
}

bool segments_are_failing(void)
{
    int64_t retry_at = __atomic_load_n(&retry_at_ns, __ATOMIC_RELAXED);
    return retry_at && clock_ns(CLOCK_MONOTONIC_COARSE) < retry_at;
}

bool segments_drain(struct ring *ring)
{
    if (segments_are_failing())
        return false;
    pthread_mutex_lock(&lock);
    uint32_t backlog = ring_backlog(ring);
    int result = backlog ? drain_batch(ring, backlog) : 0;
    pthread_mutex_unlock(&lock);
    if (result >= 0)
        return true;
    __atomic_store_n(&retry_at_ns, clock_ns(CLOCK_MONOTONIC_COARSE) + RETRY_NS, __ATOMIC_RELAXED);
    if (!storage_state->end_tick)
        log_warn_once("cannot write to %s: %s; events are being dropped", storage_path(), error_text(result));
    return false;
}

void segments_after_fork(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    oldest = newest = 0;
    newest_size = 0;
    retry_at_ns = 0;
}
