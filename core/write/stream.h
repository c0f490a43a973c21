/* One writer's sequence of records, cut into blocks that pass through a ring. A stream has one writer at a time. */
#pragma once

#include "core/format/encode.h"
#include "core/write/ring.h"

struct stream {
    struct block *block; /* being filled; NULL if there is none */
    size_t used;         /* of its records */
    uint32_t depth;      /* zones whose begin is written and whose end is not; kept for the start of a block */
    uint64_t time_base;  /* that short records count from */
    uint64_t events;     /* written: zones, calls, ranges, marks, counters and GPU records */
    uint64_t sequence;
    struct ring *ring;
    uint32_t id;
    uint32_t tid;
    int64_t last_stall_ns;
    struct stream_health health;
    char name[16];
};

/* Every check leaves room for a short begin, which is stored as eight bytes, and for a RECORD_HOLE. */
#define STREAM_ROOM (BLOCK_CAPACITY - sizeof(uint64_t) - sizeof(struct record_header))
#define PREFETCH_BYTES 1024

/* `open_recording` is called, under a host guard, when a stream needs a ring. It returns whether there is a recording.
 * `restore_recording`, which may be NULL, is called likewise when that may have been removed. */
void streams_configure(bool (*open_recording)(void), void (*restore_recording)(void), bool drop_when_full);
bool streams_open_recording(void);

/* The block is passed in, since the compiler must assume that writing a record has changed every pointer. */
HOT_INLINE void stream_publish(struct stream *stream, struct block *block, size_t used)
{
    stream->used = used;
    /* A reader that sees this size, in another process or after a kill, sees the records before it. */
    __atomic_store_n(&block->size, used, __ATOMIC_RELEASE);
}

/* Writes a short record of `size` bytes as one whole word. */
HOT_INLINE void stream_put_short(struct stream *stream, const void *word, size_t word_size, uint32_t size)
{
    struct block *block = stream->block;
    size_t used = stream->used;
    memcpy(block->records + used, word, word_size);
    stream_publish(stream, block, used + size);
}

HOT_INLINE bool stream_has_room(const struct stream *stream, size_t body_size)
{
    return stream->used <= STREAM_ROOM - sizeof(struct record_header) - body_size;
}

/* Writes a long record into a block that has room. */
HOT_INLINE void stream_put(struct stream *stream, enum record_type type, uint8_t flags, uint64_t tick, const void *body,
                           size_t body_size)
{
    struct block *block = stream->block;
    uint32_t used = stream->used;
    uint8_t *next = block->records + used;
    /* Long records use lines up faster than stores can take them back from the core that drained them. */
    __builtin_prefetch(next + PREFETCH_BYTES, 1);
    stream_publish(stream, block, used + encode_record(next, type, flags, tick, body, body_size));
}

/* Makes room for a long record at `tick` or later, waiting for the drain if that is the policy. Returns false if the
 * record must be dropped. */
bool stream_make_room(struct stream *stream, uint64_t tick, size_t body_size);
/* After that has failed: tells readers that what followed `tick` is missing, in case there is never room again. */
void stream_mark_hole(struct stream *stream, uint64_t tick);
void stream_count_dropped(struct stream *stream, int64_t count);
void stream_count_unmatched_end(struct stream *stream);
/* Finishes the last block and gives the ring back. */
void stream_close(struct stream *stream);
