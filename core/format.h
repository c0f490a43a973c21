/* The files of a recording directory. docs/recording-format.md describes them. All numbers are little-endian. */
#pragma once

#include "core/clock.h"
#include "core/records.h"

#define RECORDING_VERSION 2
#define RECORDING_ENDING ".zprof"
#define STATE_FILE "state"
#define NAMES_FILE "names"
#define MORE_NAMES_PREFIX NAMES_FILE "-" /* then anything, a dot, and how many of its bytes count */
#define CONTROL_FILE "control"
#define CHECKPOINT_FILE "checkpoint"
#define RUN_LOCK_FILE "run" /* in the folder of recordings that `zprof run` makes, and locked while it runs */
/* What is measured from outside a process lies beside its own recording, by pid and by a count from 0. */
#define COMPANION_NAME "observed-%u-%u" RECORDING_ENDING
#define RING_PREFIX "ring-"
#define SEGMENT_PREFIX "segment-"
#define SEGMENT_FILE SEGMENT_PREFIX "%08u"

uint32_t checksum(const void *bytes, size_t size);
uint64_t hash_bytes(const void *bytes, size_t size, uint64_t seed);

/* --- state: who recorded, what was lost, and the clock --- */

#define STATE_MAGIC "zprofrec"
#define CLOCK_SAMPLES_MAX 2048

enum loss {
    LOSS_DROPPED,        /* events that found no room, or interrupted the recorder from a signal handler */
    LOSS_UNMATCHED_ENDS, /* ignored */
    LOSS_TOO_DEEP,       /* zones past ZONE_MAX_DEPTH; counted as dropped too */
    LOSS_NAMES_CUT,      /* uses of a name longer than NAME_MAX_BYTES */
    LOSS_NAMES_UNSTORED, /* uses of a name after the dictionary was full */
    LOSS_GPU_DROPPED,    /* records that CUPTI dropped; counted as dropped too */
    LOSS_GPU_BAD_TIMES,  /* GPU records with zero or reversed times; counted as dropped too */
    LOSS_GPU_MISSING,    /* launches that never got a GPU record; the reader counts these */
    LOSS_KINDS,
    LOSS_SLOTS = 16
};

/* The key of each loss in JSON outputs. */
extern const char *const loss_keys[LOSS_KINDS];
/* Each in words, to go before its count. */
extern const char *const loss_phrases[LOSS_KINDS];

struct state_identity {
    char magic[8];
    uint32_t version;
    uint32_t version_inverted; /* tells a newer format from a damaged one */
    uint32_t pid;
    uint32_t parent_pid;
    struct clock_sample start; /* when the process began */
    char boot_id[40];          /* processes that share it share the monotonic clock */
    uint32_t uses_counter;
    uint32_t checksum; /* of the fields above */
};

struct stored_sample {
    struct clock_sample sample;
    uint64_t checksum;
};

/* Samples that could not be stored. */
struct sample_loss {
    uint64_t count, cpu_ns;
};

/* The recording process maps this file and holds an exclusive flock on it, which ends with the process. */
struct state {
    struct state_identity identity;
    uint64_t losses[LOSS_SLOTS];
    uint64_t drained_bytes;      /* appended to all segments so far */
    uint64_t window_closed_tick; /* 0 while the capture window is open */
    uint64_t end_tick;           /* when the process exited normally; 0 if it has not */
    uint64_t is_exported;        /* set during an exec, which leaves no chance to remove the recording */
    uint64_t closed_ticks;       /* for how long the capture window was closed before it last opened */
    struct sample_loss unstored_samples;
    uint64_t unused;
    struct stored_sample samples[CLOCK_SAMPLES_MAX];
};

/* Fills in the magic, the version and the checksum. */
void state_identity_seal(struct state_identity *identity);
bool state_identity_is_intact(const struct state_identity *identity);
struct stored_sample clock_sample_seal(struct clock_sample sample);

/* --- names: dictionary entries, one after another, then zeroes --- */

struct entry {
    uint32_t checksum; /* of everything after it, up to `size` bytes */
    name_id id;
    uint16_t size;
    uint16_t kind;
    char bytes[]; /* then a zero, and padding to a multiple of four */
};

static inline size_t entry_stride(size_t size)
{
    return (sizeof(struct entry) + size + 4) & ~(size_t)3;
}

uint32_t entry_checksum(const struct entry *entry);

/* --- ring-N and segment-N: blocks. A ring has one every BLOCK_BYTES; a segment packs them. --- */

#define BLOCK_MAGIC 0x6b6c427aU /* "zBlk" */
#define BLOCK_BYTES (32 * KIB)
#define BLOCK_CAPACITY (BLOCK_BYTES - sizeof(struct block))
#define GPU_STREAM_TID 0

/* Totals since the stream began. */
struct stream_health {
    uint64_t dropped;
    uint64_t unmatched_ends;
    uint64_t waits; /* times that the ring was full */
    uint64_t wait_ticks;
    uint32_t ring_high_water; /* in blocks */
    uint32_t ring_blocks;
};

struct block {
    uint32_t magic; /* in a ring, cleared once the block is in a segment */
    uint32_t size;  /* of the records; in a ring, advancing it publishes them */
    uint32_t stream;
    uint32_t tid;
    uint64_t sequence; /* the block's place in its stream; a block may be in a ring and a segment at once */
    uint64_t first_tick;
    uint64_t last_tick; /* 0 while the block is still being filled */
    /* What lets a reader go on when the block before this one, or the state, is damaged: */
    uint64_t events_before;
    float ns_per_tick;
    uint32_t depth_before;
    char thread_name[16];
    struct stream_health health;
    /* In segments only: */
    uint32_t records_checksum;
    uint32_t header_checksum;
    uint8_t records[];
};

void block_add_checksums(struct block *block);
bool block_header_is_intact(const struct block *block);
