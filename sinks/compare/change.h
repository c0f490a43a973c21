/* How much a time changed between the sides, and how much of a change noise could explain. */
#pragma once

#include "sinks/compare/comparison.h"

/* With fewer, the scatter of the pairs is itself too uncertain. */
#define FEWEST_PAIRS 10
/* With fewer frames and fewer runs than these, neither shows the noise. */
#define FEWEST_FRAMES 5
#define FEWEST_RUNS 3
#define UNKNOWN_NOISE 0.5

/* How a time is summed up. The fast frames are those that other work on the machine disturbed least. UNQUEUED is the
 * mean without the time that such work kept the thread from a core: its CPU time, and the time that it was blocked. */
enum statistic { FAST_FRAMES, MEAN, UNQUEUED, MEDIAN, P95 };

struct change {
    double baseline, current; /* NaN for a side that has no such time */
    double noise;             /* as a share; NaN if the change cannot be judged */
    double doubt;             /* the share by which the true change may exceed this one */
    double share;             /* of all frames, in which this time is spent */
};

/* `statistic` is one of the first three, and `figure` as for subject_time(). For interleaved runs, noise exceeds its
 * margin with the given probability. */
struct change change_of(const struct comparison *comparison, const struct subject *subject, enum figure figure,
                        enum statistic statistic, double probability);
