/* The report's state, shared by the files that make it up. */
#pragma once

#include "sinks/labels/cycles.h"
#include "sinks/labels/kernels.h"
#include "sinks/labels/row_names.h"
#include "sinks/report/report.h"
#include "sinks/report/row_tables.h"

#define SLOWEST_FRAMES 5
#define OPEN_ROOTS_MAX 64
#define THREADS_MAX 1000
#define DEVICES_MAX 64

/* What the report keeps in a span's notes. */
struct __attribute__((may_alias)) span_notes {
    uint32_t zone; /* its row; for a span without one, the row around it */
    uint32_t flags;
    uint64_t frame;
    union {
        struct {
            int64_t inner_ns;     /* spent in the zones directly inside */
            int64_t inner_end_ns; /* when the last of those ended */
        };
        struct { /* of a call, for its GPU records */
            name_id name, site;
            uint32_t direction;
            uint32_t extra; /* one more than the first of its extra zones; 0 if it has none */
        };
    };
};

_Static_assert(sizeof(struct span_notes) == sizeof(struct notes), "the timeline keeps exactly this much");

enum note_flag {
    NOTE_IN_ROOT = 1,
    NOTE_IS_ROOT = 2,        /* its frame ends with it */
    NOTE_STARTS_FRAME = 4,   /* it is an occurrence of ZPROF_FRAME */
    NOTE_TRANSPARENT = 8,    /* a zone with no row of its own */
    NOTE_WARMUP = 16,        /* left out */
    NOTE_HOLDS_WARMUP = 64,  /* part of its time is left out */
    NOTE_REPEATS_ROOT = 128, /* a root inside a root, and so transparent */
    NOTE_COPY_IS_KNOWN = 32  /* the call gives the copy's size and direction; else its GPU record does */
};

struct slow_frame {
    uint64_t number, pid, begin_ns, duration_ns;
};

struct frame_sums {
    uint64_t total, warmup;
    int64_t first_ns, last_ns; /* of the measured ones */
    struct slow_frame slowest[SLOWEST_FRAMES];
};

struct frames {
    uint64_t begun;
    uint64_t current; /* 0 between roots */
    int64_t current_begin_ns;
    uint64_t open_roots[OPEN_ROOTS_MAX];
    uint32_t open_root_count;
    uint32_t follow_the_gpu; /* a graph's kernel makes them, so its launch is in no particular one */
    uint64_t root_name;
    struct frame_sums sums;
    uint64_t steps, steps_per_frame; /* of the optimizers that make them */
};

/* Frames that stack samples make. */
struct sampled_frames {
    struct cycle cycle;
    enum step_part part; /* in which its thread was last seen */
    int64_t last_ns;     /* when that was last sampled */
    bool was_blocked;
    bool has_gap;    /* in the samples of the current frame */
    bool has_events; /* that ZPROF_FRAME names, and that make them instead */
};

/* When all of a process's GPUs were idle, and where the thread that feeds them was. */
struct idleness {
    int64_t busy_until_ns; /* 0 before the first operation */
    int64_t restart_ns, charged_until_ns;
    uint32_t tid, zone;
    uint64_t busy_ns, idle_ns;
};

struct device_work {
    int64_t first_ns, last_ns;
    uint64_t busy_ns, unattributed_ns;
    uint64_t operations[GPU_MEMSET + 1], ns[GPU_MEMSET + 1];
};

struct memory_use {
    uint64_t allocations, allocated, in_use, peak;
};

struct device {
    struct device_work work;
    struct memory_use memory[MEMORY_KINDS];
};

struct device_zone {
    uint64_t gpu_ns, operations;
};

struct thread_row {
    char *name;
    uint32_t tid;
    uint64_t events;
    struct stream_health health;
};

enum name_role { ROLE_IS_KNOWN = 1, ROLE_ROOT = 2, ROLE_FRAME = 4, ROLE_FRAME_KERNEL = 8 };

/* A further row that a call's work counts in. */
struct extra_zone {
    uint32_t zone, next; /* `next` is as a call's notes have it */
};

struct open_range {
    uint64_t id;
    uint32_t tid, zone;
};

struct extra_zones {
    ARRAY(struct extra_zone) links;
    struct map index; /* of uint32_t, by `next` and zone */
    ARRAY(struct open_range) ranges;
};

struct graph_nodes {
    struct map nodes;       /* where each was captured, by its id */
    struct map outer_zones; /* by graph: the row around all of its nodes */
    struct map grafts;      /* the row for replayed work, by those of the launch and the capture */
};

/* What the report has made of the GPU work that it is telling its followers of. */
struct labelled_work {
    struct span_notes notes;
    struct kernel_label label;
    bool counts; /* it is not left out */
};

struct follower;

/* A process that is being played. */
struct process_stats {
    struct sink sink;
    struct report *report;
    ARRAY(struct follower *) followers, span_followers; /* the analyses' sinks */
    uint32_t *report_zones; /* from process_end on: the report's row for each of the process's */
    size_t first_device;    /* likewise: the report's devices from this one on are the process's */
    const struct process *process;
    struct recording *recording;
    struct row_names row_names;
    struct extra_zones extra_zones;
    struct graph_nodes graphs;
    struct kernel_labels kernel_labels;
    struct labelled_work work;
    struct map warmup_inside; /* of int64_t, for open zones: the time that is left out */
    const char *root, *frame; /* NULL if not set */
    bool frame_is_adopted;    /* no one asked for it */
    uint64_t warmup;
    ARRAY(uint8_t) roles; /* by name */

    struct row_tables tables;
    int64_t reset_ns;          /* what began before this is left out */
    int64_t from_ns, until_ns; /* the part to report on; `reset_ns` is no earlier than `from_ns` */
    struct frames frames;
    struct sampled_frames sampled;
    struct cut_frames cut;
    struct idleness idleness;
    ARRAY(uint32_t) idle_zones; /* those with unconfirmed idle time */
    struct map devices;         /* of struct device */
    struct map device_zones;    /* of struct device_zone, by device and innermost zone */
    struct map memory_zones;    /* of struct memory_use, by device, kind and innermost zone */
    struct map half_copies;     /* those of which only the call or only the GPU record has come */
    ARRAY(struct thread_row) threads;
    uint64_t unlisted_threads, wait_ticks;
    struct report_open_spans *open_spans, *open_ranges; /* where it was last seen; NULL while there are none */
};

/* A name in the report's tables. */
struct report_name {
    const char *text;
    const struct report_site *site; /* if it is one */
};

struct report {
    struct sink sink;
    struct report_options options; /* its texts and lists are the report's own copies */
    void **analyses;               /* the state of each */

    /* The processes that have ended: */
    struct row_tables tables;
    struct report_data *data; /* it has their own rows already, and gets the totals at the end */
    struct arena *arena;      /* that of `data` */
    ARRAY(struct report_name) names;
    struct map name_ids;         /* by the hash of the text */
    struct map described_sites;  /* for site_describe() */
    ARRAY(text_list) zone_paths; /* by row, as far as they were asked for */
    report_zone_list zone_rows;  /* by row, once the totals are in `data` */
    struct map found_cycles;     /* by the address of their recordings, until those are played */
    const char *frame_source;
    const char *unmatched_frame; /* ZPROF_FRAME, if a process that was only observed lacks it */
    struct frame_sums frame_sums;
    uint64_t framed_ns, measured_ns; /* summed over the processes: the span of the frames, and of all statistics */
    int64_t begin_ns, end_ns, observed_begin_ns, observed_end_ns;
    unsigned unused_auto; /* the sources of zones that were loaded, and that --auto did not ask for */
    bool has_gpu_data, sees_cuda_calls;
    bool has_refused; /* an option that it could not honour, with a message */
};

static inline const char *report_name_text(const struct report *report, name_id name)
{
    return name == NAME_FOLDED ? FOLDED_TEXT : report->names.items[name].text;
}

static inline struct process_stats *stats_of(struct sink *sink)
{
    return (struct process_stats *)sink;
}

static inline struct span_notes *notes_of(struct span *span)
{
    return (struct span_notes *)&span->notes;
}

/* Notes may have come through a checkpoint, so their row is not trusted. */
static inline uint32_t zone_of(const struct process_stats *stats, const struct span_notes *notes)
{
    return likely(notes->zone < stats->tables.zones.rows.count) ? notes->zone : WHOLE_RUN;
}

/* The name of one of the process's zone rows. */
static inline const char *stats_zone_name(const struct process_stats *stats, uint32_t zone)
{
    name_id name = stats->tables.zones.rows.items[zone].name;
    return name == NAME_FOLDED ? FOLDED_TEXT : row_names_text(&stats->row_names, stats->process->dictionary, name);
}

/* Notes may have come through a checkpoint, so their list is not trusted either. */
static inline const struct extra_zone *extra_zone_at(const struct process_stats *stats, uint32_t number)
{
    return number && number <= stats->extra_zones.links.count ? &stats->extra_zones.links.items[number - 1] : NULL;
}

// NOLINTBEGIN(bugprone-macro-parentheses): `item` is declared here
#define extra_zones_each(item, stats, notes)                                         \
    for (const struct extra_zone *item = extra_zone_at(stats, (notes)->extra); item; \
         item = extra_zone_at(stats, item->next))
// NOLINTEND(bugprone-macro-parentheses)

static inline bool is_left_out(const struct process_stats *stats, const struct span_notes *notes, int64_t begin_ns)
{
    return notes->flags & NOTE_WARMUP || begin_ns < stats->reset_ns || begin_ns >= stats->until_ns;
}

/* Whether what happens now, at `ns`, belongs in the statistics. */
static inline bool stats_counts_moment(const struct process_stats *stats, int64_t ns)
{
    return ns >= stats->reset_ns && ns < stats->until_ns &&
           !(stats->frames.current && stats->frames.current <= stats->warmup);
}

static inline void notes_set_frame(const struct process_stats *stats, struct span_notes *notes, uint64_t frame)
{
    notes->frame = frame;
    notes->flags = (notes->flags & ~NOTE_WARMUP) | (frame && frame <= stats->warmup ? NOTE_WARMUP : 0);
}

static inline void stats_add(struct process_stats *stats, struct row *row, enum metric metric, uint64_t frame,
                             uint64_t amount)
{
    if (amount)
        series_add(row_series(row, metric), frame, amount, &stats->cut);
}

static inline void stats_add_duration(struct process_stats *stats, struct row *row, uint64_t frame, uint64_t ns)
{
    histogram_add(&row->durations, ns);
    stats_add(stats, row, METRIC_CALLS, frame, 1);
    stats_add(stats, row, METRIC_TOTAL_NS, frame, ns);
}

/* Returns whether the span had a true duration. */
static inline bool stats_add_span(struct process_stats *stats, struct row *row, struct span *span, int64_t left_out_ns)
{
    uint64_t ns = MAX(MIN(span->end_ns, stats->until_ns) - span->begin_ns - left_out_ns, 0);
    if (unlikely(span->flags & (SPAN_CLIPPED | SPAN_UNFINISHED) || span->end_ns > stats->until_ns)) {
        row->sums.partial_calls++;
        row->sums.partial_ns += ns;
        return false;
    }
    stats_add_duration(stats, row, notes_of(span)->frame, ns);
    return true;
}

/* The stretch of the process's life that its statistics cover. For process_end. */
static inline int64_t stats_measured_ns(const struct process_stats *stats)
{
    const struct process *process = stats->process;
    return MAX(MIN(process->end_ns, stats->until_ns) - MAX(process->begin_ns, stats->reset_ns), 0);
}

static inline bool has_gpu_data(const struct process *process)
{
    return strcmp(process->gpu, GPU_OK) == 0;
}

/* frames.c */
unsigned frames_role_of(struct process_stats *stats, name_id name);
static inline unsigned role_of(struct process_stats *stats, name_id name)
{
    return stats->root || stats->frame ? frames_role_of(stats, name) : 0;
}
/* For each occurrence of ZPROF_FRAME. */
void frames_start_next(struct process_stats *stats, int64_t ns);
void frames_end_current(struct process_stats *stats, int64_t ns, bool is_whole);
/* Returns the frame's number. */
uint64_t frames_begin_root(struct process_stats *stats, const struct span *root);
void frames_end_root(struct process_stats *stats, struct span *root);
/* Marks the frames that have begun as cut. */
void frames_reset(struct process_stats *stats);
void frames_finish(struct process_stats *stats);

/* optimizer_frames.c */
void optimizer_frames_adopt(struct process_stats *stats);

/* sampled_frames.c */
void sampled_frames_survey(struct sink *sink, struct recording *const *recordings, size_t count);
void sampled_frames_forget(struct report *report);
void sampled_frames_adopt(struct process_stats *stats);
/* The function in which the process's steps were found; NULL if none were. */
const char *sampled_frames_loop_name(const struct process_stats *stats);
/* Around the followers' turn with each observation, if the process has a cycle. */
void sampled_frames_before(struct process_stats *stats, const struct observation *observed);
void sampled_frames_after(struct process_stats *stats);

/* zones.c */
/* Rows, without those of Python's collector, which every launcher and helper in Python has. */
size_t zones_count_of_work(const struct process_stats *stats);
void zones_span_begin(struct sink *sink, const struct thread_view *thread, struct span *span, struct span *parent);
void zones_span_end(struct sink *sink, const struct thread_view *thread, struct span *span, struct span *parent);

/* extra_zones.c */
void extra_zones_give(struct process_stats *stats, const struct thread_view *thread, struct span_notes *notes);
void extra_zones_begin_range(struct process_stats *stats, const struct thread_view *thread, struct span *range);
void extra_zones_end_range(struct process_stats *stats, const struct span *range);
void extra_zones_archive(void *state, struct archive *archive);
void extra_zones_free(struct extra_zones *extra_zones);

/* graph_nodes.c */
void graph_nodes_note_mark(struct process_stats *stats, const struct thread_view *thread,
                           const struct arguments *arguments);
/* Moves the notes of a graph's launch to where the node was captured. Returns whether that gave them a site. */
bool graph_nodes_place(struct process_stats *stats, uint64_t id, struct span_notes *notes);
void graph_nodes_archive(void *state, struct archive *archive);
void graph_nodes_free(struct graph_nodes *graphs);

/* cuda.c */
void cuda_call_begin(struct process_stats *stats, const struct thread_view *thread, struct span *call);
void cuda_call_end(struct process_stats *stats, struct span *call, const struct span *parent);
void cuda_gpu_work(struct sink *sink, const struct gpu_event *event);
void cuda_archive(void *state, struct archive *archive);

/* idleness.c */
/* The thread that feeds the GPUs is in `zone` from now on. */
void idleness_move(struct process_stats *stats, uint32_t zone, int64_t ns);
void idleness_note_work(struct process_stats *stats, const struct gpu_event *event, bool counts);
void idleness_restart(struct process_stats *stats, int64_t ns);

/* devices.c */
void devices_note_work(struct process_stats *stats, const struct gpu_event *event, const struct span_notes *notes);
void devices_note_memory(struct sink *sink, const struct memory_event *event);
void devices_reset(struct process_stats *stats);
void devices_archive(void *state, struct archive *archive);
void devices_describe(struct process_stats *stats);

/* sections.c */
void sections_archive(struct process_stats *stats, struct archive *archive);

/* merge.c */
/* Moves the process's totals into the report's. Sets `report_zones`. */
void merge_tables(struct process_stats *stats);
/* The report's id for one of the process's names. */
name_id merge_name(const struct process_stats *stats, name_id name);
/* 0 if no row of the report has that name. */
name_id report_name_id(const struct report *report, const char *text);

/* processes.c */
void processes_note_open_span(struct process_stats *stats, const struct span *span);
void processes_thread_end(struct sink *sink, const struct thread_view *thread);
/* Adds all that is known of the process to the report. */
void processes_add(struct process_stats *stats);
/* Adds a sentence to the report's notes, unless it is there. Takes the text, which is on the heap. */
void report_note(struct report *report, char *text);

/* finished_rows.c */
/* Lists of one zone share their storage: adding to one copies it, but its names must not be overwritten. */
text_list report_zone_path(struct report *report, uint32_t zone);
struct report_cuda report_cuda_totals(const struct row *row, bool has_gpu_data, bool sees_cuda_calls);
/* Puts the frames, zones, kernels, CUDA calls and sites into `data`. */
void report_finish_rows(struct report *report);
