/* Compares the same kernels across ranks. That needs no common clock. */
#pragma once

#include "sinks/findings/finding_context.h"

/* The kernels that one rank takes longer over, call for call, than the others do. */
struct slow_kernels {
    size_t process;
    int rank;
    double ns, excess_ns;
    bool are_most;     /* of its kernels' time, as on a GPU that is slow */
    bool are_larger;   /* by their grids or tensors */
    const char *worst; /* NULL if no rank has enough of them to matter */
};

struct slow_kernels rank_kernels_find_slow(const struct report *report);
/* Whether those explain the rank that others wait for, which may be NULL. */
bool rank_kernels_explain(struct slow_kernels slow, const struct replay_totals *late);
/* "3.1 times as long as", "24% longer than" */
const char *rank_kernels_words(struct arena *arena, struct slow_kernels slow);
