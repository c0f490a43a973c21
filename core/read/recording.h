/* An open recording: a fixed view of a directory whose process may have exited, died or still be writing. */
#pragma once

#include "core/format/store.h"
#include "core/read/dictionary.h"
#include "core/read/timebase.h"

/* Consecutive blocks of one stream: side by side in a segment, or one copied out of a ring. */
struct extent {
    uint32_t stream;
    uint32_t tid;
    uint64_t sequence;
    uint64_t first_tick;
    uint64_t last_tick;
    uint32_t block_count;
    uint32_t segment;
    uint64_t offset, size;
    struct block *copy;
};

enum ending { ENDING_EXITED, ENDING_RUNNING, ENDING_DIED };

struct recording {
    char *path;
    int directory; /* open, and locked against retiring, only while its process runs or it is held; else -1 */
    struct state_identity identity;
    uint64_t losses[LOSS_SLOTS];
    struct sample_loss unstored_samples;
    uint64_t drained_bytes;
    uint64_t window_closed_tick, closed_ticks;
    bool is_in_memory;
    int spill_fd; /* the one segment of an imported recording that was too large for memory; else -1 */
    enum ending ending;
    uint64_t end_tick; /* the exit, or the moment of the snapshot; UINT64_MAX if it is not known */
    struct timebase timebase;
    struct dictionary dictionary;
    ARRAY(struct extent) extents; /* by stream and sequence */
    const char *damage;           /* the first damage met; NULL while there is none */
    int read_error; /* the errno that kept part of it unread, such as EMFILE: that is no damage, and it must stay */
    struct recording *companion; /* what was measured from outside, or NULL; closed with this one */
    uint32_t open_segment;
    int open_segment_fd;
};

/* As recording_open(), without looking for a companion. */
struct recording *recording_open_alone(const char *path);
/* One that was never on disk. Takes all the image's parts; `label` stands for its path. */
struct recording *recording_adopt(const char *label, struct store_image image);
void recording_close(struct recording *recording);
/* Whether `path` is a directory with a recording's files. */
bool recording_exists(const char *path);

/* Opens a regular file of the recording for reading; negative if there is none. */
int recording_open_file(struct recording *recording, const char *name);
/* The only way to close one. */
void recording_close_file(int fd);
/* Opens and locks `directory`. Returns false and sets errno if it cannot. */
bool recording_hold(struct recording *recording);
/* Closes the segment that was read last, since thousands of recordings may be open at once. */
void recording_rest(struct recording *recording);
/* 0, or as a negative errno what has kept part of the recording or of its companion unread. */
int recording_read_error(const struct recording *recording);
void recording_delete_segments_before(struct recording *recording, uint32_t number);
void recording_note_damage(struct recording *recording, const char *what);
/* Reads the block at `offset` of a segment into BLOCK_BYTES of `block`. Returns its size there, or 0 if its header is
 * lost; `intact` says whether its records are whole. */
size_t recording_read_block(struct recording *recording, uint32_t segment, uint64_t offset, struct block *block,
                            bool *intact);
/* Whether it holds what was measured from outside a process. */
bool recording_is_companion(struct recording *recording);
/* Whether its process had not exited when it was opened, and is surely gone now. */
bool recording_has_lost_writer(struct recording *recording);
/* When the process began. */
int64_t recording_begin_ns(struct recording *recording);

/* As timeline_retire(), with a sink of its own. */
typedef int64_t recording_retirer(struct recording *recording, uint32_t first_wanted);
