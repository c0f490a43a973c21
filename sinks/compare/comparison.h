/* The runs of two sides, matched row by row, for zprof diff and zprof check. Of each report it keeps only the figures
 * that are compared, since a gate may be given dozens. */
#pragma once

#include "core/format.h"
#include "sinks/tables/report_data.h"

enum side { BASELINE, CURRENT, SIDES };

enum figure {
    TIME,
    SELF_TIME,
    GPU_TIME,
    CPU_TIME,
    LAUNCHES,
    SYNCS,
    COPIES,
    COPY_BYTES,
    ALLOCATIONS,
    CALLS,
    PEAK_MEMORY,
    MEMORY_GROWTH,
    FIGURES, /* The gate judges those above. The rest say why they changed. */
    SYNC_TIME = FIGURES,
    BLOCKED_TIME,
    SPIN_TIME,
    QUEUED_TIME,
    SELF_QUEUED_TIME,
    READBACK_TIME, /* in calls that copy to the host, which wait for the GPU's earlier work */
    FAILURES,
    MEASURED_FIGURES
};

#define FIRST_COUNT LAUNCHES
#define BIT(number) (1U << (number))
#define ALL_TIMES (BIT(FIRST_COUNT) - 1)
#define ALL_SIZES (BIT(PEAK_MEMORY) | BIT(MEMORY_GROWTH))
#define ALL_COUNTS (BIT(PEAK_MEMORY) - BIT(FIRST_COUNT))

extern const struct figure_names {
    char in_budget[16], shown[24];
} figure_names[FIGURES];

/* PROGRAM is all of a run's processes. The last three are sampled: time on the CPU in a function, the same within one
 * zone, and time blocked in one. */
enum subject_kind { FRAME, ZONE, KERNEL, CUDA_CALL, PROGRAM, FUNCTION, FUNCTION_IN_ZONE, WAIT, SUBJECT_KINDS };

/* The figures that the gate judges for each kind of subject. */
extern const unsigned figures_of_kind[SUBJECT_KINDS];

/* A time over the frames that had any. */
struct spread {
    double frames, p10, p50, p75, p95, mean;
};

/* One subject in one run. */
struct measure {
    double totals[MEASURED_FIGURES]; /* NaN if not measured */
    double std_ns;
    bool is_framed; /* only then does the rest hold */
    double frames;
    double counts[FIGURES - FIRST_COUNT];   /* in the median frame */
    struct spread spreads[FIRST_COUNT + 1]; /* of the times, and of SYNC_TIME */
};

enum hardware { CPU_MODEL, GPU_MODELS, HARDWARE_KINDS };

struct run {
    const char *place;                /* for messages: the file, and which of its runs */
    ARRAY(struct measure *) measures; /* by subject; NULL, or too short, where the run has none */
    const char *frame_source, *frame_name, *bound_by;
    const char *gpu, *gpu_gap;
    const char *damage; /* of the first process that has any */
    text_list hardware[HARDWARE_KINDS], notes;
    int64_t begin_ns;
    double duration_ns, frames, rate_hz, losses[LOSS_KINDS];
    double idle_ns;
    const char *idle_in;
    struct report_thread_times main_thread;
    size_t processes;
    bool has_events;    /* zones, kernels or CUDA calls */
    bool has_own_times; /* of functions, with the libraries that they call */
    bool has_gpu_data, was_killed;
    bool has_adopted_frames; /* which the user did not ask for, and so cannot mean the rest to be left out */
    bool has_locked_clocks;  /* as hardware counters leave them */
};

/* One thing that is measured, through all runs of both sides. */
struct subject {
    enum subject_kind kind;
    const char *name;
    unsigned variant;       /* tells apart rows of one name, such as a zone and a range */
    struct subject *parent; /* the zone around it, if any */
    struct subject *whole;  /* whose figures include this one's, if any do */
    bool is_per_frame;      /* else it ran outside the frames, and its figures are each run's totals */
    bool has_children, wraps_frames;
    bool awaits_others; /* a WAIT that a replay followed into another thread */
    size_t index;
    /* For the gate: */
    bool lost_a_child, has_own_threshold;
    unsigned exempt;  /* bits of figures */
    double threshold; /* NaN until a budget or the default sets it */
};

/* What stands for the length of a run that has no frames. */
enum yardstick { WALL_CLOCK, BUSY_CLOCK, CPU_CLOCK };

struct comparison {
    struct arena *arena;           /* of all that outlasts the reports, and of what is found */
    ARRAY(struct run) runs[SIDES]; /* by start */
    LIST(struct subject) subjects; /* the frame, the program, and each zone after those around it */
    struct map by_key;             /* of the subjects, by what tells them apart */
    bool is_interleaved;
    bool shared_a_core; /* each pair ran at once, so only their times on the CPU say anything */
    bool has_programs;  /* every run has figures for PROGRAM */
    bool has_own_times; /* every run that was sampled has them */
    enum yardstick yardstick;
    bool explains_by_medians; /* of the frames, in place of their means */
};

#define each_run(run, comparison)                  \
    for (enum side side = 0; side < SIDES; side++) \
        array_each (run, &(comparison)->runs[side])

static inline struct subject *frame_of(const struct comparison *comparison)
{
    return comparison->subjects.items[0];
}

static inline struct subject *program_of(const struct comparison *comparison)
{
    return comparison->subjects.items[1];
}

static inline bool run_is_one_frame(const struct run *run)
{
    return strcmp(run->frame_source, "run") == 0;
}

static inline bool comparison_has_frames(const struct comparison *comparison)
{
    return !run_is_one_frame(comparison->runs[CURRENT].items);
}

/* runs.c */
/* Copies what it needs of the report. */
void comparison_add_run(struct comparison *comparison, enum side side, const struct report_data *report,
                        const char *place);
/* After runs have been added. */
void comparison_settle(struct comparison *comparison);
/* Why the runs' frames cannot be compared; NULL if they can. */
const char *comparison_frames_fault(const struct comparison *comparison);
/* Names a run that had hardware counters and one that had none; NULL if all are alike in that. */
const char *comparison_clocks_fault(const struct comparison *comparison);
/* With its arena. */
void comparison_free(struct comparison *comparison);

/* subjects.c */
void subjects_gather(struct comparison *comparison, struct run *run, const struct report_data *report);
void subjects_settle(struct comparison *comparison);
/* NULL if there is none. */
const struct subject *subject_find(const struct comparison *comparison, enum subject_kind kind,
                                   const struct subject *parent, const char *name, unsigned variant);
/* A zone's names, from the outermost down. */
text_list subject_path(struct arena *arena, const struct subject *zone);

/* measures.c */
struct measure *measure_of_frames(struct arena *arena, const struct report_data *report);
struct measure *measure_of_zone(struct arena *arena, const struct report_zone *zone);
struct measure *measure_of_calls(struct arena *arena, const struct report_calls *calls);
/* `own` is CPU_TIME or BLOCKED_TIME. */
struct measure *measure_of_function(struct arena *arena, double self_ns, enum figure own, double own_ns);
/* NULL if the run was not sampled. */
struct measure *measure_of_program(struct arena *arena, const struct report_data *report, double duration_ns);
/* Adds `other` to `*sum`. Either may be NULL. */
void measure_merge(struct measure **sum, struct measure *other);

/* NULL if the run has no such row. */
static inline const struct measure *measure_in(const struct run *run, const struct subject *subject)
{
    return subject->index < run->measures.count ? run->measures.items[subject->index] : NULL;
}

/* NaN if the run has no such row or figure. */
static inline double total_in(const struct run *run, const struct subject *subject, enum figure figure)
{
    return measure_in(run, subject) ? measure_in(run, subject)->totals[figure] : NAN;
}

/* How many of the side's runs saw it finish. */
size_t subject_presence(const struct comparison *comparison, const struct subject *subject, enum side side);
/* A count in one run: 0 if the subject is not there, and NaN if it was not measured. */
double subject_count(const struct comparison *comparison, const struct subject *subject, const struct run *run,
                     enum figure figure);

/* A time in one run, in each of the frames that had any. */
struct sample {
    double fast, median, upper_quartile, p95;
    double mean;     /* over all frames */
    double unqueued; /* the mean, less the time spent waiting for a core; NaN if that is not known */
    double frames;   /* how many had any */
    double share;    /* of all frames, that had any */
    double scatter;  /* of the single calls, as a share of this time; NaN if there are few */
};

/* Returns false if the run has no such time. `figure` is a time, SYNC_TIME, or the program's PEAK_MEMORY. */
bool subject_time(const struct subject *subject, const struct run *run, enum figure figure, struct sample *sample);
