/* A level over time, as its highest in each of a bounded number of stretches. A zeroed one is empty. */
#pragma once

#include "sinks/tables/report_data.h"

#define LEVEL_POINTS 256
#define LEVEL_NARROWEST_SHIFT 23
/* For levels by step, in the place of a time. */
#define LEVEL_STEP_NS (INT64_C(1) << LEVEL_NARROWEST_SHIFT)

struct levels {
    int64_t begin_ns;
    uint32_t widenings, count;
    double last, points[LEVEL_POINTS];
};

void levels_add(struct levels *levels, int64_t ns, double level);
/* By how much it rises in a nanosecond, if it does so throughout the later half of its time; else 0. The time from when
 * it first came near `ceiling` is left out. */
double levels_growth(const struct levels *levels, double ceiling);
/* Sets the peak and the points. */
void levels_describe(const struct levels *levels, struct arena *arena, struct report_memory_levels *row);
