/* The state of one comparison, shared by the files that make up zprof check. docs/ci.md states the rules. */
#pragma once

#include "core/containers.h"
#include "sinks/report.h"
#include "sinks/report/fields.h"

#define EXIT_REGRESSED 1
#define DEFAULT_THRESHOLD 0.05

enum side { BASELINE, CURRENT, SIDES };

struct run {
    json_t *report;
    char *place; /* for messages: the file, and which of its runs */
};

typedef ARRAY(struct run) runs;

enum figure { TIME, SELF_TIME, GPU_TIME, LAUNCHES, SYNCS, COPIES, COPY_BYTES, ALLOCATIONS, CALLS, FIGURES };

#define FIRST_COUNT LAUNCHES
#define BIT(number) (1U << (number))
#define ALL_TIMES (BIT(FIRST_COUNT) - 1)
#define ALL_COUNTS (BIT(FIGURES) - BIT(FIRST_COUNT))
#define VANISHING BIT(FIGURES) /* can be exempt, as a figure can */

extern const struct figure_names {
    const char *in_report, *in_budget, *shown;
} figure_names[FIGURES];

enum subject_kind { FRAME, ZONE, KERNEL, CUDA_CALL, SUBJECT_KINDS };

/* The figures that each kind of subject has. */
extern const unsigned figures_of_kind[SUBJECT_KINDS];

/* One thing that is measured, through all runs of both sides. */
struct subject {
    enum subject_kind kind;
    const char *name;
    struct subject *parent;     /* of a zone: the zone around it, if any */
    struct subject *whole;      /* whose figures include this one's, if any do */
    const json_t **rows[SIDES]; /* by run; NULL where a run has none */
    bool is_per_frame;          /* else it ran outside the frames, and its figures are each run's totals */
    bool has_children, wraps_frames, lost_a_child;
    unsigned exempt;  /* bits of figures */
    double threshold; /* NaN until a budget or the default sets it */
    size_t index;
};

/* How a time is summed up. The fast frames are those that other work on the machine disturbed least. */
enum statistic { FAST_FRAMES, MEAN, MEDIAN, P95 };

/* In the order in which they are shown. */
enum verdict {
    OVER_BUDGET,
    REGRESSED,
    VANISHED,
    RELATED,
    GONE,
    EXEMPT,
    WITHIN_NOISE,
    IMPROVED,
    IN_BUDGET,
    STEADY,
    VERDICTS
};

struct finding {
    enum verdict verdict;
    const struct subject *subject;
    enum figure figure;
    enum statistic statistic;
    double baseline, current;     /* NaN for none; against a budget, `baseline` is the limit */
    double noise;                 /* the increase that noise could explain, as a share; or NaN */
    const struct subject *slowed; /* if only this larger whole was surely slower */
    bool waits_for_gpu;
};

struct limit {
    const struct subject *subject;
    enum figure figure;
    enum statistic statistic;
    double most;
    char *place;
};

struct check {
    runs runs[SIDES];                 /* by start */
    ARRAY(struct subject *) subjects; /* the frame first, and each zone after those around it */
    ARRAY(struct limit) limits;
    double threshold;
    bool allows_losses, allows_vanished;
    bool compares_times, compares_totals, is_interleaved;
    ARRAY(struct finding) findings;
    ARRAY(char *) warnings, obstacles; /* an obstacle makes the exit status 2 */
};

static inline struct subject *frame_of(const struct check *check)
{
    return check->subjects.items[0];
}

static inline const json_t *part_of(const struct run *run, const char *key)
{
    return json_object_get(run->report, key);
}

static inline bool run_is_one_frame(const struct run *run)
{
    return strcmp(field_text(part_of(run, "frames"), "source"), "run") == 0;
}

#define check_warn(check, ...) (*array_push(&(check)->warnings) = text_format(__VA_ARGS__))
#define check_obstruct(check, ...) (*array_push(&(check)->obstacles) = text_format(__VA_ARGS__))

/* runs.c */
/* Adds the input's runs. Returns false after a one-line message. */
bool runs_load(runs *side, char *path, const struct report_options *options);
void runs_sort(runs *side);

/* subjects.c */
void subjects_gather(struct check *check);
/* How many of the side's runs saw it finish. */
size_t subject_presence(const struct check *check, const struct subject *subject, enum side side);
/* A count in one run: 0 if the subject is not there, and NaN if it was not measured. */
double subject_count(const struct check *check, const struct subject *subject, enum side side, size_t run,
                     enum figure figure);

/* A time in one run, in each of the frames that had any. */
struct sample {
    double fast, median, upper_quartile, p95;
    double mean;    /* over all frames */
    double frames;  /* how many had any */
    double share;   /* of all frames, that had any */
    double scatter; /* of the single calls, as a share of this time; NaN if there are few */
};

/* Returns false if the run has no such time. */
bool subject_time(const struct subject *subject, enum side side, size_t run, const char *key, struct sample *sample);

/* budget.c */
/* Sets the subjects' thresholds and exemptions, and lists the limits. Returns false after a one-line message. */
bool budget_apply(struct check *check, const char *path);

/* conditions.c */
/* Decides what can be compared, and says what stands in the way. Returns false if nothing can be. */
bool conditions_examine(struct check *check);

/* times.c, counts.c and limits.c add the findings. */
void times_compare(struct check *check);
void counts_compare(struct check *check);
void limits_enforce(struct check *check);

/* verdict.c */
/* Prints the result on stdout, and returns the exit status. */
int verdict_print(struct check *check, bool markdown);
