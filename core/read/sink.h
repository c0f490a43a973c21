/* What the timeline delivers, and the callbacks of those who take it. Times are nanoseconds since the Unix epoch,
 * from 0 to a little over TIME_LIMIT_NS. Pointers last for one callback unless a comment says otherwise.
 *
 * Processes come one after another, except to a sink that has `open`. Within one, events come in time order: exactly so
 * on each thread, whose times strictly increase, and as nearly as bounded memory allows across threads and for GPU
 * records. Enums are in range, but all other numbers come from files that may be damaged. */
#pragma once

#include "core/call_kinds.h"
#include "core/read/archive.h"
#include "core/read/recording.h"

#include <string.h>

/* Lasts from process_begin to process_end. */
struct process {
    struct dictionary *dictionary;       /* names, and facts such as settings, metadata and devices */
    struct dictionary *companion;        /* that of what was measured from outside; NULL if nothing was */
    bool is_only_observed;               /* it recorded nothing itself, so both dictionaries are the companion's */
    bool observer_died;                  /* so what was measured from outside may end before the process does */
    struct sample_loss unstored_samples; /* over its whole life */
    uint32_t pid;
    int rank; /* -1 outside a launcher */
    const char *program, *command, *host, *gpu;
    enum ending ending;
    int status; /* as wait() gives it; negative if it is not known */
    int64_t begin_ns;
    int64_t run_begin_ns;     /* of the earliest process that is played with it */
    int64_t retired_until_ns; /* events before this are in the checkpoint's statistics alone; 0 if none are */
    double ns_per_tick;
    int64_t life_ns; /* about how long it lasts */
    bool is_step;    /* it is no rank, and lasts under half of the run, as a script's commands do */
    /* Final at process_end: */
    int64_t end_ns;
    int64_t uncaptured_ns; /* of its life, outside the capture window */
    uint64_t emitted;      /* zones, calls, ranges, marks, counter values and GPU records, dropped ones included */
    uint64_t retired;
    uint64_t losses[LOSS_KINDS]; /* [LOSS_DROPPED] is the total of all events lost */
    const char *damage;          /* NULL if the recording is whole */
};

/* The report's own words about a span. They start as zeroes; the timeline keeps them across checkpoints, and copies a
 * call's to its launch once span_begin has run. */
struct notes {
    uint64_t words[4];
};

enum span_kind { SPAN_ZONE, SPAN_CALL, SPAN_RANGE };

enum span_flag {
    SPAN_ROOT = FLAG_ROOT,
    SPAN_CLIPPED = FLAG_CLIPPED, /* cut by the capture window or by drops: its true length is greater */
    SPAN_UNFINISHED = 4,         /* its end never came */
    SPAN_OPEN_AT_END = 8,        /* unfinished because the recording ends, and not because its thread did */
    SPAN_CROSSED = 16,           /* it ended before a zone that began inside it, as NVTX domains may */
    SPAN_BORROWS_ZONE = 32,      /* a call on a thread with no open zone, whose parent is another thread's zone */
    SPAN_LOST = 64,              /* stands in for a begin that damage took; never delivered */
};

/* A zone and the zones around it, kept alive for GPU work that arrives after they have ended. */
struct lineage {
    struct lineage *parent;
    uint32_t references;
    uint32_t depth; /* 0 for the outermost */
    uint32_t tid;
    struct label label;
    name_id payload;   /* if that is a text */
    bool has_had_work; /* some of the GPU work that it launched has been delivered */
};

struct lineage *lineage_retain(struct lineage *lineage);
void lineage_release(struct lineage *lineage);

struct arguments {
    size_t count;
    struct argument items[];
};

struct span {
    uint8_t kind;
    uint8_t flags;
    struct payload payload;
    struct label label;
    int32_t result; /* of a call, at its end */
    int64_t begin_ns;
    int64_t end_ns;
    struct notes notes;
    struct lineage *lineage;     /* the timeline's */
    struct arguments *arguments; /* NULL if it has none */
    union {
        struct cuda_call call;
        uint64_t range_id;
    };
};

/* Lasts from thread_begin to thread_end. A tid may come again once its thread has ended. */
struct thread_view {
    uint32_t tid;
    const char *name; /* the program's name for it, else the kernel's; lasts until thread_end */
    ARRAY(struct span) stack;
    int64_t last_ns;
    /* During the span_begin of a call in PyTorch's backward pass: the zone of the thread that is waiting for that. */
    const struct span *waiting_zone;
    /* Final at thread_end: */
    uint64_t events;
    struct stream_health health;
};

/* The CUDA call that caused a GPU record. */
struct launch {
    uint32_t correlation; /* the call's own, though the record may carry a nested call's */
    uint32_t tid;
    int64_t begin_ns;
    struct notes notes;
    struct lineage *zone; /* the innermost around the call; NULL if there was none, or it is retired */
    uint8_t kind;         /* enum call_kind */
    uint8_t span_flags;
    bool starts_work; /* call_starts_gpu_work() held for it */
    uint8_t status;   /* the timeline's */
    uint32_t alias;   /* likewise */
};

struct gpu_event {
    struct gpu_work work; /* its ticks are of no use to sinks */
    int64_t begin_ns;     /* after its launch's, whatever the skew between the clocks */
    int64_t end_ns;
    const struct launch *launch; /* NULL if the call is not known: unattributed */
};

struct memory_event {
    struct gpu_memory memory;
    int64_t ns;
    uint64_t in_use;    /* afterwards, of this kind on this device; pinned memory counts as device 0's */
    struct notes notes; /* of the allocating call, for a release too; zeroes if it is not known */
};

/* A record of a type that the timeline does not interpret. It is no event: `emitted` leaves it out. */
struct observation {
    uint32_t type;
    int64_t ns;
    const void *body; /* not aligned */
    size_t size;
    struct dictionary *dictionary;    /* of the ids in its body */
    const struct thread_view *thread; /* NULL if it names none, or one that has recorded nothing */
    struct span *span;                /* the thread's innermost open zone or call, or NULL */
};

/* Copies the body into a struct, which is filled with zeroes if the body is shorter. */
static inline void observation_read(const struct observation *observation, void *into, size_t size)
{
    memset(into, 0, size);
    memcpy(into, observation->body, MIN(size, observation->size));
}

/* Any callback may be NULL. */
struct sink {
    /* Before any process begins: all that will be played, for looking ahead. */
    void (*survey)(struct sink *, struct recording *const *recordings, size_t count);
    /* A sink that has this makes one for each process, which takes all the callbacks below and is then closed. Ranks
     * and sampled processes come to such sinks together, on one time axis. `recording` is for looking ahead. */
    struct sink *(*open)(struct sink *, const struct process *, struct recording *recording);
    void (*close)(struct sink *);
    void (*process_begin)(struct sink *, const struct process *);
    void (*thread_begin)(struct sink *, const struct thread_view *);
    /* `parent` is the innermost open zone or call around the span, or NULL. For a range it is the one where it began,
     * and NULL at its end; and `thread` is then NULL. */
    void (*span_begin)(struct sink *, const struct thread_view *thread, struct span *span, struct span *parent);
    void (*span_end)(struct sink *, const struct thread_view *thread, struct span *span, struct span *parent);
    void (*mark)(struct sink *, const struct thread_view *, int64_t ns, struct label, struct payload,
                 const struct arguments *);
    void (*counter)(struct sink *, const struct thread_view *, int64_t ns, struct label, double value);
    void (*gpu_work)(struct sink *, const struct gpu_event *);
    void (*gpu_memory)(struct sink *, const struct memory_event *);
    void (*observation)(struct sink *, const struct observation *);
    /* The program asked for its statistics to start afresh. */
    void (*reset)(struct sink *, int64_t ns);
    void (*thread_end)(struct sink *, const struct thread_view *);
    void (*process_end)(struct sink *, const struct process *);
    /* For the one sink whose figures outlive retired segments: saves what it has of the current process, or loads it
     * just after process_begin. When segments are retired, saving takes the place of process_end. */
    void (*archive)(struct sink *, struct archive *);
};

/* NULL unless the key is among them. `arguments` may be NULL. */
const struct payload *arguments_find(const struct arguments *arguments, struct dictionary *dictionary, const char *key);

/* Whether GPU work may name this call as its launch. */
static inline bool call_starts_gpu_work(const struct cuda_call *call)
{
    return call->correlation && !(call->flags & CALL_IS_CAPTURED) && call_kind_has(call->kind, CALL_QUEUES_WORK);
}
