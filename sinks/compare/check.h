/* The state of one comparison, shared by the files that make up zprof check. docs/ci.md states the rules. */
#pragma once

#include "sinks/compare/change.h"

#define DEFAULT_THRESHOLD 0.05
#define VANISHING BIT(FIGURES) /* can be exempt, as a figure can */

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
    bool waits_for_gpu, waits;
};

struct limit {
    const struct subject *subject;
    enum figure figure;
    enum statistic statistic;
    double most;
    char *place;
};

struct check {
    struct comparison compared;
    ARRAY(struct limit) limits;
    double threshold;
    bool allows_losses, allows_vanished, allows_failures;
    bool compares_times, compares_totals;
    bool credits_differ; /* the sides' versions of zprof credit GPU work to different zones */
    ARRAY(struct finding) findings;
    ARRAY(char *) warnings, obstacles; /* an obstacle makes the exit status 2 */
};

#define check_warn(check, ...) (*array_push(&(check)->warnings) = text_format(__VA_ARGS__))
#define check_obstruct(check, ...) (*array_push(&(check)->obstacles) = text_format(__VA_ARGS__))

/* conditions.c */
/* Decides what can be compared, and says what stands in the way. Returns false if nothing can be. */
bool conditions_examine(struct check *check);

/* failures.c */
/* Stands in the way of runs whose CUDA calls failed. */
void failures_examine(struct check *check);

/* times.c, counts.c and limits.c add the findings. */
void times_compare(struct check *check);
void counts_compare(struct check *check);
void limits_enforce(struct check *check);
