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
};

/* A GPU record waiting for its turn. */
struct waiting_record {
    uint32_t type;
    union record_body body;
};

struct gpu_join {
    struct stream_reader *stream;
    heap waiting;            /* of struct waiting_record, by tick */
    uint64_t paused_until;   /* a tick: the first of those is waiting for its launch */
    struct launch *launches; /* LAUNCH_TABLE_SIZE of them, by correlation; NULL until the first */
    struct map overdue;      /* launches that lost their place there before any record came */
    struct map allocations;  /* by address */
    struct map stream_ends;  /* of the latest work on each stream */
    struct map in_use;       /* bytes, by device and kind */
};

#define LAUNCH_TABLE_SIZE (1U << 16)

struct player {
    struct recording *recording;
    struct sink *const *sinks;
    struct process process;
    ARRAY(struct stream_reader) streams; /* by id */
    struct map ranges;                   /* open spans, by id */
    struct gpu_join gpu;
    struct stream_reader *main_thread, *last_launcher;
    uint32_t last_launcher_id; /* as the checkpoint has it */
    uint64_t delivered;
    uint64_t retired_bytes;
    uint32_t first_segment; /* those before it are retired, deleted yet or not */
    int64_t latest_ns;
};

#define deliver(player, callback, ...)                                \
    for (struct sink *const *sink = (player)->sinks; *sink; sink++) { \
        if ((*sink)->callback)                                        \
            (*sink)->callback(*sink, __VA_ARGS__);                    \
    }

/* spans.c */
void spans_begin_thread(struct player *player, struct stream_reader *stream);
/* Delivers the stream's records up to `last_tick`. Returns whether it has more. */
bool spans_play(struct player *player, struct stream_reader *stream, uint64_t last_tick);
/* Ends whatever is open when the recording ends. */
void spans_finish(struct player *player);
/* Counts what a gap in the stream took. */
void spans_count_gap(struct player *player, struct stream_reader *stream);
void call_make_valid(struct cuda_call *call);

/* gpu_join.c */
void gpu_note_call_begin(struct player *player, uint32_t tid, const struct span *call, struct lineage *zone);
void gpu_note_call_end(struct player *player, const struct span *call);
void gpu_note_alias(struct player *player, const struct span *call, uint32_t correlation);
/* The tick of the next GPU record, if there is one. */
bool gpu_next_tick(struct player *player, uint64_t *tick);
void gpu_play_next(struct player *player);
void gpu_finish(struct player *player);
void gpu_archive(struct player *player, struct archive *archive);
void gpu_free(struct player *player);

/* checkpoint.c */
/* Loads the checkpoint, if there is one, leaving `archive` at the sink's part. Returns whether there was. */
bool checkpoint_load(struct player *player, struct archive *archive);
int checkpoint_save(struct player *player);
