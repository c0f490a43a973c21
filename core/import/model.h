/* A trace in memory, between its reading and its writing as recordings. Times are the file's, in nanoseconds. */
#pragma once

#include "core/counters.h"
#include "core/format/store.h"
#include "core/import/value.h"
#include "core/samples.h"

#include <jansson.h>

/* Of another tool's trace. */
#define IMPORT_MAX_PROCESSES 4096
#define IMPORT_MAX_THREADS 100000
/* Above any real pid or tid, and below those that the trace sink makes up. */
#define FIRST_MADE_UP_ID (1U << 22)
/* Where times start in a trace that has no base, so that negative ones fit. */
#define BASELESS_EPOCH_NS (86400 * NS_PER_SECOND)
/* With a name_id, the number of a category that the trace gives by name. */
#define NAMED_CATEGORY (1U << 31)

enum item_kind {
    ITEM_ZONE,
    ITEM_CALL,
    ITEM_END, /* an E event, until it is paired */
    ITEM_MARK,
    ITEM_COUNTER,
    ITEM_RANGE_BEGIN,
    ITEM_RANGE_END,
    ITEM_RESET,
    ITEM_GONE,
};

enum item_flag {
    ITEM_ROOT = FLAG_ROOT,
    ITEM_CLIPPED = FLAG_CLIPPED,
    ITEM_UNFINISHED = 4,
    ITEM_HAS_EDGES = 8, /* it came as B and E, so the file's order says how it nests */
    ITEM_IS_PYTHON = 16,
    ITEM_IS_PIECE = 32,    /* the rest of a slice that was cut */
    ITEM_IS_STEP = 64,     /* named as PyTorch's steps are: a root, unless the trace is zprof's, which says which are */
    ITEM_IS_WRITTEN = 128, /* its begin is, in an earlier batch */
};

/* One event of a thread. There are tens of millions, so the rare parts lie elsewhere. */
struct item {
    int64_t begin_ns;
    union {
        int64_t end_ns;
        uint64_t range_id;
        double value; /* of a counter */
    };
    name_id name;
    uint32_t detail; /* for import_load_detail(); 0 if there is none */
    uint32_t order;  /* in the file */
    uint8_t kind;
    uint8_t flags;
    uint16_t depth; /* among those with edges */
};

/* The detail of a call. */
struct call_detail {
    int32_t result;
    struct cuda_call call;
} PACKED;

/* The detail of a zone, a range or a mark. A key of 0 ends the arguments. */
struct annotation_detail {
    struct payload payload;
    struct argument arguments[ARGUMENTS_MAX];
} PACKED;

struct imported_thread {
    uint32_t tid;
    name_id name;
    uint64_t gpu_stream; /* on a GPU's track: context << 32 | stream */
    ARRAY(struct item) items;
    struct imported_thread *lane; /* takes the slices that cannot nest here; NULL until there is one */
    bool is_written;              /* any of its items */
};

/* A b or e event, until it is paired. Its range_id is a hash of what the file pairs them by. */
struct range_edge {
    struct item item;
    struct imported_thread *thread;
};

struct imported_sample {
    int64_t ns;
    uint32_t order; /* turns of one moment keep theirs */
    struct sample sample;
} PACKED;

struct imported_reading {
    int64_t ns;
    uint16_t size;
    uint8_t body[COUNTER_BODY_MAX];
};

typedef ARRAY(struct imported_reading) imported_readings;

/* A process's samples and counter readings, each in the order of their times once the file is read. */
struct observed {
    struct name_table names; /* its companion's: facts, and the functions and frames of core/samples.h */
    bool has_companion;      /* RUN_OBSERVER is among those facts */
    ARRAY(struct imported_sample) samples;
    imported_readings of_devices, of_hardware;
    ARRAY(struct fact) own_facts; /* for the process's own recording, with the import's names */
};

/* What a call waited for or recorded; 0 where it did not. */
struct wait {
    uint64_t stream, event;
};

/* What shares a pid in the file: a process, or one of its GPUs. */
struct imported_process {
    uint32_t pid;
    name_id name;
    bool has_events, has_calls; /* on the CPU */
    bool uses_mpi, has_hardware_counters;
    bool joins_by_order; /* its calls and its GPU work share no ids */
    int64_t first_ns, last_ns;
    int64_t uncaptured_ns; /* between those */
    uint64_t fingerprint;  /* of its events, whatever their order and spelling */
    ARRAY(struct imported_thread *) threads;
    struct map threads_by_key;
    ARRAY(struct range_edge) range_edges;
    ARRAY(struct gpu_work) gpu_work;     /* with times for ticks */
    ARRAY(struct gpu_memory) gpu_memory; /* likewise */
    uint64_t memory_in_use[MEMORY_KINDS];
    struct map allocations; /* how many there are, by kind and size */
    uint64_t losses[LOSS_SLOTS];
    struct observed *observed; /* or NULL */
    struct map waits;          /* by correlation, where the format says whose they are */
    /* Once the file is read: */
    bool is_only_observed;
    const json_t *description;      /* zprof's own, or NULL */
    struct imported_process *owner; /* of a GPU */
    uint32_t device;                /* likewise */
    struct map work_by_correlation; /* indices */
    size_t next_work;               /* the index after the last that a call was given */
    /* Once its writing has begun: */
    struct store *store;
    uint32_t number;    /* of its recording among the import's, from 1 */
    struct map devices; /* a set of those that it used */
    bool has_gpu_work;
};

/* What has been worked out for a name, so that it is done once. */
struct name_note {
    uint32_t category;
    name_id label;       /* the text with that category alone */
    uint8_t call_kind;   /* one more than it */
    uint32_t stored_for; /* the number of the recording in which it is `stored` */
    name_id stored;
};

struct import {
    const char *path;
    bool is_in_folder;      /* so a file that is no trace gets no message */
    struct run_taker *runs; /* or NULL */
    json_t *header;         /* what is of use beside the events */
    struct name_table names;
    ARRAY(struct name_note) notes; /* by name */
    ARRAY(uint32_t) details;
    ARRAY(struct imported_process *) processes;
    struct map processes_by_key;
    struct map categories; /* a set of domain << 32 | category */
    struct map waits;      /* what Kineto's cuda_sync events say of calls, by correlation */
    uint32_t event_count, thread_count, made_up_ids, store_count;
    uint64_t rocprof_pid;                                /* the last that such a trace gave */
    uint32_t named_processes, named_threads;             /* those that were named before their first event */
    int64_t first_timed_ns, last_timed_ns;               /* of the events that begin after time 0; 0 if none do */
    uint64_t observed_bytes, packed_bytes, observed_ids; /* of the messages of samples; as JSON has them; in them */
};

/* One event as it is being read. Texts are never NULL. */
struct event {
    char phase;
    const char *name, *category;
    const struct value *pid, *tid, *id, *arguments;
    struct imported_process *process;
    struct item item; /* the file's reader sets its times */
};

/* As array_push(), but leaves spare room untouched, which then takes no memory. */
#define long_array_push(array)                                                                                  \
    (unlikely((array)->count == (array)->capacity)                                                              \
         ? (void)((array)->items = long_array_grow((array)->items, &(array)->capacity, sizeof *(array)->items)) \
         : (void)0,                                                                                             \
     &(array)->items[(array)->count++])
__attribute__((returns_nonnull)) void *long_array_grow(void *items, size_t *capacity, size_t item_size);

#define array_drop_first(array, dropped)                                               \
    ((dropped) ? (void)memmove((array)->items, (array)->items + (dropped),             \
                               ((array)->count -= (dropped)) * sizeof *(array)->items) \
               : (void)0)

#define array_keep_if(item, array, condition)     \
    do {                                          \
        size_t kept = 0;                          \
        array_each (item, array) {                \
            if (condition)                        \
                (array)->items[kept++] = *(item); \
        }                                         \
        (array)->count = kept;                    \
    } while (0)

/* Tools write ids as numbers, as digits in quotes, and as names. */
uint64_t import_key_of(const struct value *id);
struct imported_process *import_process(struct import *import, const struct value *pid);
struct imported_thread *import_thread(struct import *import, struct imported_process *process, const struct value *tid);
/* One that the file does not have. */
struct imported_thread *import_new_thread(struct import *import, struct imported_process *process, name_id name);
struct observed *import_observed(struct imported_process *process);
/* It outranks what the header says. NULL and "" change nothing. */
void import_run_fact(struct import *import, struct imported_process *process, enum run_fact key, const char *text);
/* NULL, or words for the user if there are more than another tool's trace may have. */
const char *import_count_fault(size_t processes, size_t threads);
void import_free_events(struct imported_process *process);
void import_free(struct import *import);

/* 0 unless it is text that is not empty. */
name_id import_name_of(struct import *import, const struct value *text);
/* NULL for no name. It lasts until the next name is added. */
const char *import_text_of(const struct import *import, name_id id);
/* The text with a category. A name that is a label already stays as it is. */
name_id import_label(struct import *import, name_id text, uint32_t category);

/* The id that a name of the import has in the process's store. */
name_id import_store_name(struct import *import, const struct imported_process *process, name_id id);

/* A reader fills a short body with zeroes. */
static inline size_t size_less_zeroes(const void *body, size_t size)
{
    for (uint32_t last;
         size >= sizeof last && (memcpy(&last, (const char *)body + size - sizeof last, sizeof last), !last);)
        size -= sizeof last;
    return size;
}

/* Keeps the bytes, less the zeroes at their end. */
uint32_t import_keep_detail(struct import *import, const void *bytes, size_t size);
/* Copies to the start of `into`, which the caller has cleared. */
void import_load_detail(const struct import *import, uint32_t detail, void *into);

/* All zeroes unless the item is a call. */
struct cuda_call import_call_of(const struct import *import, const struct item *item);

static inline bool item_is_slice(const struct item *item)
{
    return item->kind <= ITEM_CALL;
}

static inline bool item_ends_before(const struct item *slice, const struct item *next)
{
    if (slice->end_ns != next->begin_ns)
        return slice->end_ns < next->begin_ns;
    /* Only what takes no time can lie inside a slice at its very end. */
    bool is_inside_by_order = slice->flags & ITEM_HAS_EDGES && next->depth > slice->depth;
    return (item_is_slice(next) && next->end_ns > next->begin_ns) ||
           (!is_inside_by_order && !(slice->flags & ITEM_UNFINISHED));
}
