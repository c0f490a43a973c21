#include "core/write/segments.h"

#include "core/host_guard.h"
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
/* How far the segments may pass their limit while the oldest are being retired. */
#define MOST_EXTRA_BYTES (16 * MIB)
#define BATCH_BLOCKS 16
#define RETRY_NS (250 * NS_PER_MS)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned oldest, newest;
static uint64_t newest_size;
static int64_t retry_at_ns;
static int last_error;
static uint64_t segment_size = LARGEST_SEGMENT;
/* With more segments than the limit, the oldest are due for retirement. None is begun beyond the bound. */
static unsigned limit = UINT32_MAX, bound = UINT32_MAX;
static bool bound_is_lifted;

void segments_set_limit(uint64_t bytes)
{
    if (!bytes)
        return;
    /* A job takes as long as its segment is large, and the program records on meanwhile. So segments stay small
     * beside the room between the limit and the bound, which is at least two of them. */
    segment_size = MIN(LARGEST_SEGMENT, MAX(bytes / 32, MIN(SMALL_SEGMENT, bytes / FEWEST_SEGMENTS)));
    uint64_t extra_bytes = MIN(MOST_EXTRA_BYTES, MAX(bytes, MOST_EXTRA_BYTES / 2));
    bound = MIN((bytes + extra_bytes) / segment_size, UINT32_MAX);
    limit = MIN(bytes / segment_size, bound - 2);
}

void segments_lift_bound(bool is_lifted)
{
    __atomic_store_n(&bound_is_lifted, is_lifted, __ATOMIC_RELAXED);
}

static unsigned segment_count(void)
{
    unsigned first = __atomic_load_n(&oldest, __ATOMIC_ACQUIRE);
    return __atomic_load_n(&newest, __ATOMIC_ACQUIRE) - first + 1;
}

bool segments_over_limit(void)
{
    return segment_count() > limit;
}

unsigned segments_first_wanted(void)
{
    /* Each retirement rewrites the checkpoint, which can outweigh a small segment, so those go two at a time. */
    unsigned wanted = __atomic_load_n(&newest, __ATOMIC_ACQUIRE) + 1 - limit + (segment_size < SMALL_SEGMENT);
    /* A backlog goes in steps, since a lifted bound returns only when a job ends. */
    return MIN(wanted, oldest + bound - limit + 1);
}

static bool segment_exists(int directory, unsigned number)
{
    char name[32];
    snprintf(name, sizeof name, SEGMENT_FILE, number);
    return faccessat(directory, name, F_OK, AT_EACCESS) == 0;
}

bool segments_note_deleted(void)
{
    int directory = storage_open(".", O_RDONLY | O_DIRECTORY);
    if (directory < 0)
        return false;
    unsigned first = oldest;
    while (first < __atomic_load_n(&newest, __ATOMIC_ACQUIRE) && !segment_exists(directory, first))
        first++;
    close(directory);
    return __atomic_exchange_n(&oldest, first, __ATOMIC_RELEASE) != first;
}

static bool newest_is_full(void)
{
    return newest_size + BLOCK_BYTES > segment_size;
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
        storage_count_drained(pieces[result].iov_len);
    }
    if (result == 0) /* a short write does not say why; the next byte does */
        result = pwrite(fd, "", 1, newest_size + left) < 0 ? -errno : -EIO;
    if (result < count)
        (void)!ftruncate(fd, newest_size);
    close(fd);
    host_guard_discard_signal_of(-result);
    return result;
}

static int drain_batch(struct ring *ring, uint32_t available)
{
    if (newest_is_full())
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

int segments_recent_error(void)
{
    int64_t retry_at = __atomic_load_n(&retry_at_ns, __ATOMIC_ACQUIRE);
    return retry_at && clock_ns(CLOCK_MONOTONIC_COARSE) < retry_at ? __atomic_load_n(&last_error, __ATOMIC_RELAXED) : 0;
}

enum drain_result segments_drain(struct ring *ring)
{
    if (segments_recent_error())
        return DRAIN_REFUSED;
    pthread_mutex_lock(&lock);
    uint32_t backlog = ring_backlog(ring);
    bool is_at_bound =
        backlog && newest_is_full() && segment_count() >= bound && !__atomic_load_n(&bound_is_lifted, __ATOMIC_RELAXED);
    int result = backlog && !is_at_bound ? drain_batch(ring, backlog) : 0;
    if (result < 0) {
        __atomic_store_n(&last_error, result, __ATOMIC_RELAXED);
        __atomic_store_n(&retry_at_ns, clock_ns(CLOCK_MONOTONIC_COARSE) + RETRY_NS, __ATOMIC_RELEASE);
    }
    pthread_mutex_unlock(&lock);
    return result < 0 ? DRAIN_REFUSED : is_at_bound ? DRAIN_AT_BOUND : DRAIN_DONE;
}

void segments_pause_for(bool (*work)(void))
{
    pthread_mutex_lock(&lock);
    if (work())
        __atomic_store_n(&retry_at_ns, 0, __ATOMIC_RELEASE);
    pthread_mutex_unlock(&lock);
}

void segments_after_fork(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    oldest = newest = 0;
    newest_size = 0;
    retry_at_ns = 0;
    bound_is_lifted = false;
}
