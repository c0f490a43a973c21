#include "core/write/ring.h"

#include "core/files.h"
#include "core/log.h"
#include "core/write/storage.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define RINGS_PER_SLAB 512
#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct ring *first_ring;
static struct ring *slab;
static unsigned ring_count, large_ring_count;
static bool large_ring_is_wanted;

struct ring *rings_first(void)
{
    return __atomic_load_n(&first_ring, __ATOMIC_ACQUIRE);
}

static struct ring *create(uint32_t block_count)
{
    bool large = block_count == LARGE_RING_BLOCKS;
    if (large && large_ring_count == LARGE_RINGS_MAX)
        return NULL;
    if (!slab && !(slab = pages_allocate(RINGS_PER_SLAB * sizeof *slab)))
        return NULL;

    char name[32];
    snprintf(name, sizeof name, RING_PREFIX "%u", ring_count);
    int error;
    uint8_t *blocks = storage_map_end(name, 0, block_count * BLOCK_BYTES, &error);
    if (!blocks) {
        if (!large && error != -ENOENT) /* that may be mended, or else is told at the exit */
            log_warn_once("cannot add a ring to %s: %s; events are being dropped", storage_path(), error_text(error));
        return NULL;
    }

    struct ring *ring = &slab[ring_count++ % RINGS_PER_SLAB];
    if (ring_count % RINGS_PER_SLAB == 0)
        slab = NULL;
    large_ring_count += large;
    *ring = (struct ring){
        .blocks = blocks, .block_count = block_count, .number = ring_count - 1, .taken = true, .next = first_ring};
    __atomic_store_n(&first_ring, ring, __ATOMIC_RELEASE);
    return ring;
}

static struct ring *take_free(uint32_t block_count)
{
    for (struct ring *ring = rings_first(); ring; ring = ring->next) {
        if (ring->block_count == block_count && !ring_has_lost_file(ring) &&
            !__atomic_exchange_n(&ring->taken, true, __ATOMIC_ACQUIRE))
            return ring;
    }
    return NULL;
}

struct ring *ring_take(uint32_t block_count)
{
    struct ring *ring = take_free(block_count);
    if (!ring) {
        pthread_mutex_lock(&lock);
        ring = create(block_count);
        pthread_mutex_unlock(&lock);
    }
    return ring;
}

struct ring *ring_take_large_if_ready(void)
{
    struct ring *ring = take_free(LARGE_RING_BLOCKS);
    __atomic_store_n(&large_ring_is_wanted, !ring, __ATOMIC_RELAXED);
    return ring;
}

bool rings_make_wanted(void)
{
    if (!__atomic_exchange_n(&large_ring_is_wanted, false, __ATOMIC_RELAXED))
        return false;
    struct ring *ring = ring_take(LARGE_RING_BLOCKS);
    if (!ring)
        return false;
    /* The first store to a page of a file goes through the file system, which the writer is so spared. */
    madvise(ring->blocks, LARGE_RING_BLOCKS * BLOCK_BYTES, MADV_POPULATE_WRITE);
    ring_give_back(ring);
    return true;
}

void ring_give_back(struct ring *ring)
{
    __atomic_store_n(&ring->taken, false, __ATOMIC_RELEASE);
}

void rings_lose_files(void)
{
    pthread_mutex_lock(&lock);
    for (struct ring *ring = first_ring; ring; ring = ring->next)
        __atomic_store_n(&ring->has_lost_file, true, __ATOMIC_RELAXED);
    large_ring_count = 0;
    pthread_mutex_unlock(&lock);
}

void rings_copy_lost(void)
{
    for (struct ring *ring = rings_first(); ring; ring = ring->next) {
        if (!ring_has_lost_file(ring))
            continue;
        char name[32];
        snprintf(name, sizeof name, RING_PREFIX "%u", ring->number);
        int fd = storage_open(name, O_WRONLY | O_CREAT);
        if (fd < 0)
            continue;
        /* Each header is copied before its records, so a writer's progress does no harm. */
        int error = file_write(fd, ring->blocks, ring->block_count * BLOCK_BYTES);
        if (error)
            log_warn_once("cannot write to %s: %s; events are lost", storage_path(), error_text(error));
        close(fd);
    }
}

void rings_after_fork(void)
{
    for (struct ring *ring = first_ring; ring; ring = ring->next)
        storage_disown(ring->blocks, ring->block_count * BLOCK_BYTES);
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    first_ring = slab = NULL;
    ring_count = large_ring_count = 0;
    large_ring_is_wanted = false;
}
