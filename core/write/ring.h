/* A lock-free ring of blocks in a shared file mapping, with one writer and one drainer. What is in it outlives the
 * process. Rings are never freed: a thread that ends leaves its ring to the next. */
#pragma once

#include "core/format.h"

/* Most threads record little. One that fills its ring quickly gets a large one, while there are any. */
#define SMALL_RING_BLOCKS 4
#define LARGE_RING_BLOCKS 128
#define LARGE_RINGS_MAX 16

struct ring {
    _Alignas(64) uint64_t head; /* blocks finished; the next is being filled */
    _Alignas(64) uint64_t tail; /* blocks drained */
    uint8_t *blocks;
    uint32_t block_count;
    uint32_t number; /* of its file */
    bool taken;
    bool has_lost_file; /* with the recording; nobody takes it again */
    struct ring *next;
};

static inline struct block *ring_block(const struct ring *ring, uint64_t index)
{
    return (struct block *)(ring->blocks + index % ring->block_count * BLOCK_BYTES);
}

/* How many finished blocks await the drain. */
static inline uint32_t ring_backlog(const struct ring *ring)
{
    /* Acquires what ring_finish_block() and the drain released. */
    uint64_t tail = __atomic_load_n(&ring->tail, __ATOMIC_ACQUIRE);
    return __atomic_load_n(&ring->head, __ATOMIC_ACQUIRE) - tail;
}

static inline bool ring_has_lost_file(const struct ring *ring)
{
    return __atomic_load_n(&ring->has_lost_file, __ATOMIC_RELAXED);
}

static inline void ring_finish_block(struct ring *ring)
{
    __atomic_store_n(&ring->head, ring->head + 1, __ATOMIC_RELEASE);
}

/* Takes a free ring of that size or makes one; NULL if neither can be done. Call it under a host guard. */
struct ring *ring_take(uint32_t block_count);
/* Takes a free large ring. If there is none, leaves word for rings_make_wanted(), since making one takes milliseconds.
 */
struct ring *ring_take_large_if_ready(void);
/* Makes a large ring if one was asked for, and returns whether it did. Call it under a host guard. */
bool rings_make_wanted(void);
void ring_give_back(struct ring *ring);
/* For when the recording has been removed. */
void rings_lose_files(void);
/* Writes such rings, as they stand, into the new recording. Call it under a host guard, while none is drained. */
void rings_copy_lost(void);
/* The list of all rings, which any thread may walk. */
struct ring *rings_first(void);
void rings_after_fork(void);
