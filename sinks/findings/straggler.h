/* Finds the rank that holds the others back. */
#pragma once

#include "sinks/findings/finding_context.h"

/* The kernels that one rank takes longer over, call for call, than the others do. Needs no common clock. */
struct slow_kernels {
    size_t process;
    int rank;
    double ns, excess_ns;
    bool are_most;     /* of its kernels' time, as on a GPU that is slow */
    bool are_larger;   /* by their grids or tensors */
    const char *worst; /* NULL if no rank has enough of them to matter */
};

struct slow_kernels straggler_kernels(const struct report *report);
/* Whether those explain the rank that others wait for, which may be NULL. */
bool straggler_is_in_kernels(struct slow_kernels slow, const struct replay_totals *late);
/* "3.1 times as long as", "24% longer than" */
const char *straggler_kernels_words(struct arena *arena, struct slow_kernels slow);
/* Sets the report's `straggler` and `ranks_are_even`. The context need not have a replay. */
void straggler_find(const struct finding_context *context);
/* The zone that makes a late rank late, and by how much it leads there; WHOLE_RUN if none stands out. */
uint32_t straggler_zone(const struct report *report, const struct replay_totals *late, double *margin_ns);
