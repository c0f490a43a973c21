/* What the samples of all processes add up to. */
#pragma once

#include "sinks/analyses/sample_catalog.h"

#include <jansson.h>

struct state_times {
    uint64_t ns[THREAD_STATES];
    uint64_t idle_ns;
};

struct sample_counts {
    uint64_t taken, cut, torn, lost;
    uint64_t late; /* they were written after their zones had been retired */
};

/* Time on the CPU, or time in waits, by function. */
struct ledger_row {
    uint64_t self_ns, total_ns;
    uint64_t ns[THREAD_STATES];     /* of the total */
    uint64_t own_ns[THREAD_STATES]; /* of a wait's self time */
    uint64_t stack_number;          /* the last that counted, so that recursion counts once */
};

struct ledger {
    ARRAY(struct ledger_row) rows; /* by function */
    struct map callers;            /* nanoseconds, by function and caller */
    struct map lines;              /* of self time, by function and line */
};

struct zone_times {
    struct state_times times;
    bool is_sampled;
};

/* A zeroed one is empty. */
struct profile {
    struct catalog catalog;
    struct ledger work, waits;
    struct map spinning; /* nanoseconds, by innermost function and the program's own */
    struct state_times times, main_threads;
    struct sample_counts counts;
    uint64_t stack_number;
    ARRAY(struct zone_times) zones; /* by the report's row, without the zones inside */
    struct map hot;                 /* nanoseconds, by that row and function */
    json_t *threads, *last_seen, *notes, *method;
    int rate_hz;
    bool sampler_died;
    int64_t sampled_for_ns; /* from the run's start to the last sample */
};

static inline void amount_add(struct map *amounts, uint64_t key, uint64_t ns)
{
    *(uint64_t *)map_add(amounts, key, sizeof ns) += ns;
}

void state_times_add(struct state_times *sum, const struct state_times *part);
uint64_t state_times_on_cpu(const struct state_times *times);
uint64_t state_times_blocked(const struct state_times *times);
/* Adds the time that threads of the catalog's current process spent with this stack. */
void profile_add_stack(struct profile *profile, name_id frame, enum thread_state state, uint64_t ns);
void profile_free(struct profile *profile);
