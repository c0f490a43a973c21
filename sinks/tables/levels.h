/* A level over time, as its highest in each of a bounded number of stretches. A zeroed one is empty. */
#pragma once

#include "sinks/tables/report_data.h"

#define LEVEL_POINTS 256

struct levels {
    int64_t begin_ns;
    uint32_t widenings, count;
    double last, points[LEVEL_POINTS];
};

void levels_add(struct levels *levels, int64_t ns, double level);
/* By how much it rises in a nanosecond, if it does so throughout the later half of that time; else 0. */
double levels_growth(const struct levels *levels, int64_t from_ns, int64_t until_ns);
/* Sets the peak and the points. */
void levels_describe(const struct levels *levels, struct arena *arena, struct report_memory_levels *row);
