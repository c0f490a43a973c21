/* What the replay has found out about one process. */
#pragma once

#include "core/samples.h"
#include "sinks/replay/graph.h"
#include "sinks/tables/histogram.h"
#include "sinks/tables/sums.h"

#define TYPICAL_PATHS 32
#define NEVER INT64_MAX

/* Time is undecided while too few frames, or too few repeats of kernels, have come to say whether it was start-up. */
enum phase { PHASE_STARTUP, PHASE_STEADY, PHASE_END, PHASE_UNDECIDED, PHASES };
enum idle_cause { IDLE_HOST, IDLE_LAUNCH, IDLE_STREAM, IDLE_GAPS, IDLE_OTHER, IDLE_CAUSES };

/* A frame. Before the first, an interval instead runs from one kernel's first launch to another's. */
struct interval {
    uint64_t frame; /* 0 if it is none */
    int64_t begin_ns, end_ns;
    int64_t done_ns; /* its GPU work too */
    node_id begin_node, end_node;
    uint64_t launches;
    bool is_measured;
    struct replayed_times begin, done;
};

/* Of one place, under one set of fixes, in one phase. */
#define PLACE_SUMS(C)                                                      \
    C(COUNT, path_ns)  /* on the critical path */                          \
    C(COUNT, idle_ns)  /* while a GPU waited for the host */               \
    C(COUNT, total_ns) /* of calls that a fix is about, waits included */  \
    C(COUNT, calls)                                                        \
    C(COUNT, charged_ns) /* on the path, with this as the code that ran */ \
    C(COUNT, uneven_ns)  /* the part of that in which others stood idle */ \
    C(COUNT, serial_ns)
SUMS(place_sums, PLACE_SUMS)

/* The samples of an interval, or of the gap after one, wait here until its phase is known. */
struct waiting_samples {
    int64_t begin_ns;
    uint64_t state_ns[THREAD_STATES];
};

struct path {
    uint64_t frame;
    int64_t total_ns;
    pieces steps;
};

struct device_time {
    int64_t busy_until_ns, kernels_until_ns, compute_until_ns, communication_until_ns;
    uint64_t kernels_ns, compute_ns, communication_ns;
    uint64_t idle_ns[IDLE_CAUSES];
};

/* The host kept a GPU waiting from `begin_ns` until the node was done. */
struct host_delay {
    node_id node;
    int64_t begin_ns;
    uint32_t device;
};

struct phase_sums {
    struct replayed_times length;
    uint64_t launches, frames;
};

/* These add up over the run. */
struct run_sums {
    struct phase_sums phases[PHASE_END];
    struct replayed_times frames; /* the steady ones' lengths, each until its GPU work was done */
    struct replayed_times whole;  /* the run's length */
    uint64_t frames_wall_ns;      /* the steady ones' own */
    uint64_t skipped_ns;          /* left out of those by intervals_skip_wait() */
    uint64_t collectives, came_last, waited_ns, caused_ns;
    uint64_t state_ns[THREAD_STATES]; /* sampled, of the threads that were not idle */
    uint64_t steady_state_ns[THREAD_STATES];
    uint64_t lead_ns; /* of the leading thread, weighted by how much it makes the process matter */
    uint64_t gpu_operations, zones;
    uint64_t path_stride; /* every so many steady frames has its path kept */
    uint64_t steady_paths;
    uint32_t has_frames, has_started; /* the start-up is over */
    uint64_t is_partial;              /* it left out frames that were too short to be worth following */
};

struct replay_totals {
    uint32_t index, pid;
    int rank;
    bool has_gpu_data, is_only_observed, lacks_history, has_ended, has_goroutines;
    bool has_sleeping_goroutines; /* besides the main one */
    bool is_sampled;
    bool is_blocked;   /* its leading thread waits for another just now */
    int64_t life_ns;   /* as far as is known */
    uint32_t lead_key; /* that thread's */
    struct run_sums sums;
    struct run_sums retired; /* the part of `sums` that a checkpoint gave, and that --what-if cannot change */
    struct map places;       /* of struct place_sums, by totals_key() */
    struct map devices;      /* of struct device_time */
    struct map idle_places;  /* of int64_t, by device and place */
    struct histogram frame_lengths;
    struct path slowest;
    ARRAY(struct path) typical;                /* of frames at even steps through the run */
    size_t process, first_device, devices_end; /* its rows in the report */

    /* What is still being worked out: */
    ARRAY(struct interval) intervals;
    uint64_t intervals_before;             /* that have left the list */
    size_t begins_read, ends_read, traced; /* how many in the list have had each done */
    struct replayed_times done;            /* of the intervals that have left */
    struct replayed_times backlog;         /* how far the GPU was behind the host when the steady state began */
    struct replayed_times last_end;        /* when the host ended the steady state */
    ARRAY(struct host_delay) delays;
    ARRAY(struct waiting_samples) waiting;
    int64_t edge_ns; /* when an interval last began or ended */
    int64_t
        steady_interval_ns; /* when the first steady interval began; earlier intervals' GPU work may go on past that */
    int64_t last_interval_ns; /* when the last measured one ended */
    int64_t last_done_ns;     /* and its GPU work */
    int64_t from_ns, undecided_from_ns, steady_from_ns, steady_until_ns, traced_until_ns, waited_until_ns;
    node_id latest_host, latest_gpu, last_node;
    struct path tracing;
};

static inline uint64_t totals_key(place_id place, enum phase phase, fix_set fixes)
{
    return key_of_pair(place, (uint32_t)phase << FIX_BITS | fixes);
}

static inline place_id totals_place_of(const struct place_sums *sums)
{
    return map_key_of(sums) >> 32;
}

static inline enum phase totals_phase_of(const struct place_sums *sums)
{
    return (uint32_t)map_key_of(sums) >> FIX_BITS;
}

static inline fix_set totals_fixes_of(const struct place_sums *sums)
{
    return map_key_of(sums) & ((1U << FIX_BITS) - 1);
}

static inline enum phase totals_phase_at(const struct replay_totals *totals, int64_t ns)
{
    if (totals->steady_from_ns == NEVER)
        return ns < totals->undecided_from_ns ? PHASE_STARTUP : PHASE_UNDECIDED;
    return ns < totals->steady_from_ns ? PHASE_STARTUP : ns < totals->steady_until_ns ? PHASE_STEADY : PHASE_END;
}

static inline struct place_sums *totals_at(struct replay_totals *totals, place_id place, enum phase phase,
                                           fix_set fixes)
{
    return map_add(&totals->places, totals_key(place, phase, fixes), sizeof(struct place_sums));
}

static inline double totals_length(const struct replay_totals *totals, enum phase phase)
{
    return totals->sums.phases[phase].length.ns[FIX_NOTHING];
}

/* What the fix would take off a length. */
static inline double times_saving(const struct replayed_times *length, int fix)
{
    return MAX(length->ns[FIX_NOTHING] - length->ns[fix], 0);
}

/* What its threads spent on a CPU or in the queue for one. */
static inline double totals_work_ns(const struct run_sums *sums)
{
    return (double)sums->state_ns[STATE_WORKING] + (double)sums->state_ns[STATE_KERNEL] +
           (double)sums->state_ns[STATE_RUNNABLE];
}

/* Whether the host runs ahead of the GPU. */
static inline bool totals_is_gpu_paced(const struct run_sums *sums)
{
    return sums->frames.ns[FIX_NOTHING] > 1.1 * (double)(sums->frames_wall_ns + sums->skipped_ns);
}

/* The mean steady frame. Where the host's own times say little, a frame takes as long as its GPU work does. */
static inline double totals_frame_ns(const struct run_sums *sums)
{
    bool is_gpus = totals_is_gpu_paced(sums) || sums->skipped_ns;
    return (is_gpus ? sums->frames.ns[FIX_NOTHING] : (double)sums->frames_wall_ns) /
           (double)sums->phases[PHASE_STEADY].frames;
}

/* Moves what was added up by place in the phases from `first` on. */
void totals_move(struct replay_totals *totals, enum phase first, enum phase into);
/* Counts all that was taken for the steady state, or for its end, as start-up. */
void totals_restart(struct replay_totals *totals);
/* Forgets the figures, and keeps what is still being worked out. */
void totals_clear(struct replay_totals *totals);
/* The path of the kept frame of median length; NULL if there is none. */
const struct path *totals_typical_path(const struct replay_totals *totals);
void totals_free(struct replay_totals *totals);
