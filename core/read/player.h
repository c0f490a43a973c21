/* The timeline's state, shared by the files that make it up. Sinks see none of it. */
#pragma once

#include "core/read/cursor.h"
#include "core/read/sink.h"

struct stream_reader {
    struct thread_view view;
    uint32_t id;
    struct cursor cursor;
    char *kernel_name;
    bool begun, ended;
    bool is_observer; /* a companion's */
};

typedef ARRAY(struct stream_reader) stream_list;

/* A recording's streams, and how much of it is retired. */
struct source {
    struct recording *recording; /* NULL if there is none */
    stream_list streams;         /* by id */
    uint64_t retired_bytes;
    uint32_t first_segment; /* those before it are retired, deleted yet or not */
};

/* A GPU record waiting for its turn. */
struct waiting_record {
    uint32_t type;
    uint32_t size;
    union record_body body; /* an observation's may be longer */
};

struct gpu_join {
    struct stream_reader *stream;
    heap waiting;          /* of struct waiting_record, by tick */
    uint64_t paused_until; /* a tick: the first of those is waiting for its launch */
    uint32_t first_correlation;
    ARRAY(struct launch) launches; /* one for each slot that was used, since a thousand ranks may be played at once */
    uint16_t *slots;               /* places among those, by the low bits of the correlation; NULL until the first */
    uint32_t slot_mask;            /* it grows until no two launches share a place, and is below LAUNCH_TABLE_SIZE */
    struct map overdue;            /* launches that lost their place there before any record came */
    struct map allocations;        /* by address */
    struct map stream_ends;        /* of the latest work on each stream */
    struct map in_use;             /* bytes, by device and kind */
};

#define LAUNCH_TABLE_SIZE (1U << 16)

#define SINKS_MAX 8

struct player {
    struct recording *recording; /* the process's own, or else its companion */
    struct sink *sinks[SINKS_MAX + 1];
    struct process process;
    struct source own, companion;
    heap queue;                    /* of the streams with more to play, by tick */
    struct map threads;            /* of struct stream_reader *, by tid: those that are under way */
    ARRAY(uint8_t) backward_names; /* by name: 0 if not known, else 1 + whether it is autograd's */
    struct map ranges;             /* open spans, by id */
    ARRAY(int64_t) holes;          /* when they began, of those in which a range may have ended */
    struct gpu_join gpu;
    struct stream_reader *main_thread, *last_launcher;
    uint32_t last_launcher_id; /* as the checkpoint has it */
    uint64_t delivered;
    int64_t latest_ns;
};

#define deliver(player, callback, ...)                                \
    for (struct sink *const *sink = (player)->sinks; *sink; sink++) { \
        if ((*sink)->callback)                                        \
            (*sink)->callback(*sink, __VA_ARGS__);                    \
    }

/* The streams that may be threads. A companion has one if a job that is only observed was marked from outside. */
static inline stream_list *player_threads(struct player *player)
{
    return player->own.recording ? &player->own.streams : &player->companion.streams;
}

/* Counts what a gap in the stream took. */
static inline void player_count_gap(struct player *player, struct stream_reader *stream)
{
    stream->cursor.follows_gap = false;
    if (stream->cursor.header.events_before <= stream->view.events)
        return;
    player->process.losses[LOSS_DROPPED] += stream->cursor.header.events_before - stream->view.events;
    stream->view.events = stream->cursor.header.events_before;
}

/* The innermost span among the first `count` of the stack. */
static inline struct span *thread_innermost(const struct thread_view *thread, size_t count)
{
    while (count && unlikely(thread->stack.items[count - 1].flags & SPAN_LOST))
        count--;
    return count ? &thread->stack.items[count - 1] : NULL;
}
