/* The state of one check, shared by the files that judge it. docs/ci.md states the rules. */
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
    const char *place;
};

struct check {
    struct comparison compared;
    ARRAY(struct limit) limits;
    double threshold;
    bool allows_losses, allows_vanished, allows_failures;
    bool compares_times, compares_totals;
    ARRAY(struct finding) findings;
    text_list warnings, obstacles; /* an obstacle makes the exit status 2 */
};

/* A part of a budget: the frame's, or for some zones or kernels. */
struct budget_rule {
    enum subject_kind kind;
    const char *name; /* or NULL, and a zone's path is given */
    text_list path;
    unsigned exempt;
    double threshold;
    ARRAY(struct limit) limits; /* without their subjects */
};

#define check_format(check, ...) arena_format((check)->compared.arena, __VA_ARGS__)
#define check_warn(check, ...) list_add((check)->compared.arena, &(check)->warnings, check_format(check, __VA_ARGS__))
#define check_obstruct(check, ...) \
    list_add((check)->compared.arena, &(check)->obstacles, check_format(check, __VA_ARGS__))

/* budget.c */
/* Sets thresholds and exemptions, and lists the limits. Returns whether the rule matches any subject. */
bool budget_apply_rule(struct check *check, const struct budget_rule *rule);
/* After the last rule: what is set for a zone holds for the zones inside it, and the rest get the default. */
void budget_hand_down(struct check *check);

/* conditions.c */
/* Decides what can be compared, and says what stands in the way. Returns false if nothing can be. */
bool conditions_examine(struct check *check);

/* failures.c */
/* Stands in the way of runs whose CUDA calls failed. */
void failures_examine(struct check *check);

/* times.c, counts.c and budget.c add the findings. */
void times_compare(struct check *check);
void counts_compare(struct check *check);
void budget_enforce(struct check *check);
