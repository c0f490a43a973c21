/* The state of one check, shared by the files that judge it. docs/ci.md states the rules. */
#pragma once

#include "sinks/compare/change.h"

#define DEFAULT_THRESHOLD 0.05
/* Of any false alarm among all the times tested, before the threshold rules out more. */
#define FALSE_ALARM_PROBABILITY 0.01
#define VANISHING BIT(FIGURES) /* can be exempt, as a figure can */

/* In the order in which they are shown. */
enum verdict {
    OVER_BUDGET,
    REGRESSED,
    VANISHED,
    UNDECIDED, /* noise hides whether the whole is past the threshold */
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
    double doubt;                 /* as in struct change */
    bool is_in_doubt;             /* it may be past the threshold */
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
    bool may_run_more;   /* so that nothing doubtful need be decided yet */
    bool wants_more;     /* runs, to settle a doubt */
    bool wants_culprit;  /* the whole is slower, and no part yet shows why */
    double accounted_ns; /* the increase in a run's zones that was blamed on them, or excused */
    ARRAY(struct finding) findings;
    text_list warnings, obstacles; /* an obstacle makes the exit status 2 */
};

/* A part of a budget: the frame's, or the program's, or for some zones, kernels or functions. */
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

/* Chance gets a try at every look at the runs so far. */
static inline double check_risk(const struct check *check)
{
    return FALSE_ALARM_PROBABILITY / (check->may_run_more ? 5 : 1);
}

/* Whether the whole is judged by the program's figures, and not by its frames. */
static inline bool check_judges_program(const struct check *check)
{
    const struct comparison *compared = &check->compared;
    return compared->has_programs && (compared->shared_a_core || !comparison_has_frames(compared));
}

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

/* times.c, program.c, counts.c and budget.c add the findings. The second needs the first's. */
void times_compare(struct check *check);
void program_compare(struct check *check);
void counts_compare(struct check *check);
void budget_enforce(struct check *check);
