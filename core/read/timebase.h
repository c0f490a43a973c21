/* Converts a recording's ticks to nanoseconds, along straight lines between its clock samples. */
#pragma once

#include "core/clock.h"
#include "core/containers.h"

/* Times are held to 0..TIME_LIMIT_NS whatever a file says, so that sums and differences cannot overflow. */
#define TIME_LIMIT_NS (INT64_C(1) << 61)

struct timebase {
    ARRAY(struct clock_sample) samples;
    double ns_per_tick; /* beyond the samples; set it by hand if there are fewer than two */
    int64_t epoch_ns;   /* the Unix time at monotonic time 0 */
    /* The line last used: */
    uint64_t line_tick, line_length;
    int64_t line_ns;
    double line_rate;
};

/* Ignores a sample that does not follow the previous one. */
void timebase_add(struct timebase *timebase, struct clock_sample sample);
int64_t timebase_ns_slowly(struct timebase *timebase, uint64_t tick);

/* Nanoseconds since the Unix epoch, as the wall clock stood when the process began: later steps do not show. */
static inline int64_t timebase_ns(struct timebase *timebase, uint64_t tick)
{
    uint64_t along = tick - timebase->line_tick;
    if (unlikely(along >= timebase->line_length))
        return timebase_ns_slowly(timebase, tick);
    return timebase->line_ns + (int64_t)((double)(int64_t)along * timebase->line_rate + 0.5);
}
