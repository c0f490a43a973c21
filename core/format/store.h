/* Writes a recording from one thread, outside the host: in memory for an imported trace, or on disk for what is
 * measured of a running process. It holds no descriptor between calls. Errors are negative errno values. */
#pragma once

#include "core/format/store_names.h"

struct sample;
struct store;
struct store_stream;

/* --- Filling --- */

/* The recording's dictionary, for the caller to add to. */
struct name_table *store_names(struct store *store);
/* The thread's stream, begun on first use. It lasts until store_end_stream(). */
struct store_stream *store_stream(struct store *store, uint32_t tid);
/* Frees the stream's buffer, if it has one. The tid may then begin another. */
void store_end_stream(struct store *store, uint32_t tid);
/* The tick of a time: of CLOCK_MONOTONIC on disk, and in memory of the clock that `begin_ns` was given in. */
uint64_t store_tick(struct store *store, int64_t ns);
/* A body has up to STORE_BODY_MAX bytes. A tick before the stream's last is taken as the last. */
#define STORE_BODY_MAX (BLOCK_CAPACITY - sizeof(struct record_header))
void store_record(struct store_stream *stream, enum record_type type, uint8_t flags, uint64_t tick, const void *body,
                  size_t size);
/* The short forms: a zone with only a name, and the end of the innermost. */
void store_begin_zone(struct store_stream *stream, uint64_t tick, name_id name);
void store_end_zone(struct store_stream *stream, uint64_t tick);
/* A RECORD_SAMPLE, which counts among the unstored ones if the disk refuses it. */
void store_sample(struct store_stream *stream, uint64_t tick, const struct sample *sample);
/* Counts go into mapped memory, so they need no descriptor and no room on the disk. */
void store_count_loss(struct store *store, enum loss loss, uint64_t count);
void store_count_unstored_samples(struct store *store, struct sample_loss loss);
/* The capture window opens or closes at this tick. It starts open. */
void store_note_window(struct store *store, bool is_open, uint64_t tick);

/* --- In memory --- */

/* What a recording's files would hold. Whoever takes it frees the three parts and each block. */
struct store_image {
    struct state *state;
    char *names;
    size_t names_size;
    ARRAY(struct block *) blocks;
    int spill_fd; /* a segment with further blocks, or -1 */
    uint64_t spill_size;
};

/* A tick is a nanosecond. `begin_ns` is before every record's time, and time 0 is the Unix time `epoch_ns`. */
struct store *store_in_memory(uint32_t pid, int64_t begin_ns, int64_t epoch_ns);
/* From now on, blocks go to this empty file for as long as it takes them. The store and then its image own it. */
void store_spill(struct store *store, int fd);
/* Frees the store. */
struct store_image store_take_image(struct store *store, int64_t end_ns);

/* --- On disk --- */

struct store_options {
    uint32_t pid, parent_pid;
    int64_t begin_ns;   /* CLOCK_MONOTONIC; 0 is now */
    uint64_t max_bytes; /* of the segments, for store_first_wanted(); 0 is no limit */
};

/* Creates the directory `path`, with this machine's boot id and clock, after clock_init(). Readers see it as running
 * until store_close() or this process's death. Returns NULL and sets `error` on failure: -EEXIST if the name is taken.
 */
struct store *store_create(const char *path, const struct store_options *options, int *error);
/* Makes all that is stored so far readable, and safe from a kill. Full blocks are written without it. Records that
 * the disk refuses are counted as dropped, and the first such error since the last flush is returned. */
int store_flush(struct store *store);
/* The first segment to keep for the limit's sake, for timeline_retire(); 0 while nothing needs retiring. */
uint32_t store_first_wanted(const struct store *store);
/* Deletes the segments before `number`, once they are retired. */
void store_delete_before(struct store *store, uint32_t number);
/* Flushes, marks the process as having exited at `end_ns` (CLOCK_MONOTONIC), and frees the store. */
int store_close(struct store *store, int64_t end_ns);
