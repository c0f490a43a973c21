#include "core/write/stream.h"

#include "core/command_line.h"
#include "core/host_guard.h"
#include "core/log.h"
#include "core/write/drain.h"
#include "core/write/retiring.h"
#include "core/write/segments.h"
#include "core/write/storage.h"

#include <errno.h>

/* Filling a ring twice within this time is sustained load, which earns a large ring and the drain thread. */
#define SUSTAINED_NS (50 * NS_PER_MS)
#define RING_RETRY_NS (250 * NS_PER_MS)

static bool (*open_recording)(void);
static void (*restore_recording)(void);
static int64_t restore_at_ns;
static bool drop_when_full;
static uint32_t last_stream_id;

void streams_configure(bool (*open)(void), void (*restore)(void), bool drop)
{
    restore_recording = restore;
    open_recording = open;
    drop_when_full = drop;
}

static void publish_health(struct stream *stream)
{
    if (stream->block)
        stream->block->health = stream->health;
}

void stream_count_dropped(struct stream *stream, int64_t count)
{
    loss_count(LOSS_DROPPED, count);
    stream->health.dropped += count;
    publish_health(stream);
}

void stream_mark_hole(struct stream *stream, uint64_t tick)
{
    if (!stream->block || stream->used == BLOCK_CAPACITY)
        return;
    stream_put(stream, RECORD_HOLE, 0, tick, NULL, 0);
    stream->used = BLOCK_CAPACITY; /* a smaller record might still fit */
}

void stream_count_unmatched_end(struct stream *stream)
{
    loss_count(LOSS_UNMATCHED_ENDS, 1);
    stream->health.unmatched_ends++;
    publish_health(stream);
}

static void begin_block(struct stream *stream, uint64_t tick)
{
    stream->health.ring_blocks = stream->ring->block_count;
    stream->health.ring_high_water = MAX(stream->health.ring_high_water, ring_backlog(stream->ring) + 1);
    struct block *block = ring_block(stream->ring, stream->ring->head);
    *block = encode_block_header(stream->id, stream->tid, stream->sequence++, tick, storage_ns_per_tick());
    block->events_before = stream->events;
    block->depth_before = stream->depth;
    block->health = stream->health;
    memcpy(block->thread_name, stream->name, sizeof stream->name);
    __atomic_store_n(&block->magic, BLOCK_MAGIC, __ATOMIC_RELEASE); /* the header is whole before it counts */
    stream->block = block;
    stream->used = 0;
    stream->time_base = tick;
}

static void finish_block(struct stream *stream)
{
    stream->block->last_tick = clock_ticks();
    stream->block = NULL;
    ring_finish_block(stream->ring);
}

void stream_close(struct stream *stream)
{
    if (stream->block)
        finish_block(stream);
    if (stream->ring)
        ring_give_back(stream->ring);
    stream->ring = NULL;
}

/* The current block is finished only once the next is free, so that there is always a header to count drops in. */
static bool next_block_is_free(const struct stream *stream)
{
    return ring_backlog(stream->ring) + (stream->block != NULL) < stream->ring->block_count;
}

bool streams_open_recording(void)
{
    return open_recording();
}

/* In case the disk refuses because the recording has been removed. */
static void try_to_restore(void)
{
    if (!restore_recording || clock_ns(CLOCK_MONOTONIC_COARSE) < __atomic_load_n(&restore_at_ns, __ATOMIC_RELAXED))
        return;
    GUARD_HOST();
    restore_recording();
    if (segments_recent_error())
        __atomic_store_n(&restore_at_ns, clock_ns(CLOCK_MONOTONIC_COARSE) + RING_RETRY_NS, __ATOMIC_RELAXED);
}

static bool take_first_ring(struct stream *stream)
{
    int64_t now = clock_ns(CLOCK_MONOTONIC_COARSE);
    if (stream->last_stall_ns && now - stream->last_stall_ns < RING_RETRY_NS)
        return false;
    GUARD_HOST();
    if (open_recording() && !(stream->ring = ring_take(SMALL_RING_BLOCKS))) {
        try_to_restore();
        stream->ring = ring_take(SMALL_RING_BLOCKS);
    }
    if (!stream->ring) {
        stream->last_stall_ns = now;
        return false;
    }
    stream->id = __atomic_add_fetch(&last_stream_id, 1, __ATOMIC_RELAXED);
    command_line_name_thread(stream->name);
    return true;
}

static void move_to_large_ring(struct stream *stream)
{
    if (stream->ring->block_count == LARGE_RING_BLOCKS)
        return;
    /* A thread that drops cannot bridge the time until the drain thread has made one. */
    struct ring *large = drop_when_full ? ring_take(LARGE_RING_BLOCKS) : ring_take_large_if_ready();
    if (large) {
        stream_close(stream);
        stream->ring = large;
    }
}

static bool disk_is_refusing(void)
{
    if (segments_recent_error() == -ENOENT)
        try_to_restore();
    int error = segments_recent_error();
    if (error && !storage_has_ended())
        log_warn_once("cannot write to %s: %s; events are being dropped", storage_path(), error_text(error));
    return error;
}

static void drain_own_ring(struct stream *stream)
{
    uint64_t began = clock_ticks();
    for (enum drain_result result = DRAIN_DONE; result != DRAIN_REFUSED && !next_block_is_free(stream);) {
        result = segments_drain(stream->ring);
        if (result == DRAIN_AT_BOUND)
            retiring_catch_up();
        else if (result == DRAIN_REFUSED && segments_recent_error() == -ENOENT && !disk_is_refusing())
            result = DRAIN_DONE; /* the recording is back */
    }
    stream->health.waits++;
    stream->health.wait_ticks += clock_ticks() - began;
}

/* Returns whether the next block is free afterwards. */
static bool relieve_full_ring(struct stream *stream)
{
    int64_t now = clock_ns(CLOCK_MONOTONIC_COARSE);
    if (disk_is_refusing() || (drop_when_full && now == stream->last_stall_ns))
        return false;
    bool is_sustained = drop_when_full || now - stream->last_stall_ns < SUSTAINED_NS;
    bool has_help = is_sustained && drain_start(HELPER_DRAIN);
    stream->last_stall_ns = now;

    GUARD_HOST();
    if (has_help)
        move_to_large_ring(stream);
    if (!next_block_is_free(stream) && !(drop_when_full && has_help))
        drain_own_ring(stream);
    if (next_block_is_free(stream))
        return true;
    disk_is_refusing(); /* this may be the last event, and so the last chance to say why it is lost */
    return false;
}

/* What is in such a ring would not outlive a kill. */
COLD static void leave_ring_without_file(struct stream *stream)
{
    GUARD_HOST();
    struct ring *lost = stream->ring, *fresh = segments_recent_error() ? NULL : ring_take(SMALL_RING_BLOCKS);
    if (!fresh)
        return;
    stream_close(stream);
    stream->ring = fresh;
    for (enum drain_result result = DRAIN_DONE; result != DRAIN_REFUSED && ring_backlog(lost);) {
        result = segments_drain(lost);
        if (result == DRAIN_AT_BOUND)
            retiring_catch_up();
    }
}

static void see_to_retiring(void)
{
    retiring_warn_of_failure();
    if (!retiring_is_due() || drain_start(HELPER_RETIRE))
        return;
    GUARD_HOST();
    retiring_catch_up();
}

bool stream_make_room(struct stream *stream, uint64_t tick, size_t body_size)
{
    if (stream->block && stream_has_room(stream, body_size))
        return true;
    if (!stream->ring && !take_first_ring(stream))
        return false;
    if (ring_has_lost_file(stream->ring))
        leave_ring_without_file(stream);
    if (!next_block_is_free(stream) && !relieve_full_ring(stream))
        return false;
    if (stream->block)
        finish_block(stream);
    begin_block(stream, tick);
    /* A large ring that is half full will not wait for a thread that has gone idle. */
    if (ring_backlog(stream->ring) == LARGE_RING_BLOCKS / 2)
        drain_start(HELPER_DRAIN);
    if (segments_over_limit())
        see_to_retiring();
    return true;
}
