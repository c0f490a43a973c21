/* A process's steps, as far as it takes to say how one usually goes. The first two are left out: they hold its start.
 */
#pragma once

#include "core/base.h"

#define STEPS_LEFT_OUT 2

struct steps_seen {
    uint64_t latest; /* its number */
    int64_t first_ns, latest_ns, longest_ns;
};

static inline void steps_note_begin(struct steps_seen *steps, uint64_t number, int64_t ns)
{
    if (steps->first_ns)
        steps->longest_ns = MAX(steps->longest_ns, ns - steps->latest_ns);
    else if (number > STEPS_LEFT_OUT)
        steps->first_ns = ns;
    steps->latest = number;
    steps->latest_ns = ns;
}

/* 0 if there are too few. */
static inline double steps_mean_ns(const struct steps_seen *steps)
{
    return steps->latest > 2 * STEPS_LEFT_OUT
               ? ((double)steps->latest_ns - (double)steps->first_ns) / (double)(steps->latest - STEPS_LEFT_OUT - 1)
               : 0;
}
