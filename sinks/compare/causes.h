/* Which few subjects explain the change in the frame's time. Times are nanoseconds in the mean frame, since means add
 * up; for what ran outside the frames, they are of the run. */
#pragma once

#include "sinks/compare/comparison.h"

struct cause {
    const struct subject *subject;
    double before, after;
    bool is_rest; /* of a zone: without the zones inside it that are causes themselves */
    bool waits;
    bool follows;  /* it waits, and only because something else changed */
    double weight; /* by which causes are ordered */
};

typedef ARRAY(struct cause) cause_list;

/* Stalls scatter the means of repeated runs. The median frames then stand in, unless the means surely changed by
 * another amount, as when only some frames are slower. */
void causes_choose_statistic(struct comparison *comparison);
/* The figure of the side's median run. NaN if it was not measured, and 0 if the subject was not there. */
double subject_amount(const struct comparison *comparison, const struct subject *subject, enum side side,
                      enum figure figure);
/* The change in the main thread's QUEUED_TIME or BLOCKED_TIME, per frame. */
double change_in_main_thread(const struct comparison *comparison, enum figure figure);
/* Whether the change in its time is more than its frames, its runs or its samples scatter. */
bool change_is_clear(const struct comparison *comparison, const struct subject *subject);
/* Whether the change in its time is mostly a change in waiting. */
bool change_is_waiting(const struct comparison *comparison, const struct subject *subject);
/* The sampled function with most of the change in a zone's TIME or SELF_TIME; NULL if none has much. */
const struct subject *function_behind(const struct comparison *comparison, const struct subject *zone,
                                      enum figure figure);
/* Those within the frames, or else the zones outside them. What explains most comes first. */
cause_list causes_find(const struct comparison *comparison, bool within_frames);
/* The part of the change in the frame that they leave. */
double causes_unexplained(const struct comparison *comparison, const cause_list *causes);
/* The zones, kernels and calls within the frames that only this side has, the largest first. */
cause_list causes_only_in(const struct comparison *comparison, enum side side);
