/* How much a time changed between the sides, and how much of a change noise could explain. */
#pragma once

#include "scripts/cli/check/check.h"

/* With fewer, the scatter of the pairs is itself too uncertain. */
#define FEWEST_PAIRS 10
/* With fewer frames and fewer runs than these, neither shows the noise. */
#define FEWEST_FRAMES 5
#define FEWEST_RUNS 3
#define UNKNOWN_NOISE 0.5

struct change {
    double baseline, current; /* NaN for a side that has no such time */
    double noise;             /* as a share; NaN if the change cannot be judged */
    double share;             /* of all frames, in which this time is spent */
};

/* `statistic` is FAST_FRAMES or MEAN, and `key` a time's in the report. For interleaved runs, noise exceeds its margin
 * with the given probability. */
struct change change_of(const struct check *check, const struct subject *subject, const char *key,
                        enum statistic statistic, double probability);
