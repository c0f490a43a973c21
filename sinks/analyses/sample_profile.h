/* What the samples of all processes add up to. */
#pragma once

#include "sinks/labels/sample_catalog.h"
#include "sinks/tables/sums.h"

#define STATE_TIMES(C) C(COUNT, ns, [THREAD_STATES]) C(COUNT, idle_ns)
SUMS(state_times, STATE_TIMES)

/* The late ones were written after their zones had been retired. */
#define SAMPLE_COUNTS(C) \
    C(COUNT, taken) C(COUNT, cut) C(COUNT, torn) C(COUNT, lost) C(COUNT, late) C(COUNT, page_fault_ns)
SUMS(sample_counts, SAMPLE_COUNTS)

/* Time on the CPU, or time in waits, by function. */
struct ledger_row {
    uint64_t self_ns, total_ns;
    uint64_t own_ns;                          /* with the libraries that it calls */
    uint64_t ns[THREAD_STATES];               /* of the total */
    uint64_t self_by_state_ns[THREAD_STATES]; /* of a wait */
    uint64_t stack_number;                    /* the last that counted, so that recursion counts once */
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
    struct sum_table hot;           /* of struct time_sum, by that row and function */
    bool sampler_died;
    struct sample_loss unstored;
    int64_t sampled_for_ns; /* from the run's start to the last sample */
};

static inline void amount_add(struct map *amounts, uint64_t key, uint64_t ns)
{
    *(uint64_t *)map_add(amounts, key, sizeof ns) += ns;
}

static inline void state_times_add(struct state_times *sum, const struct state_times *part)
{
    sums_add(state_times_type(), sum, part);
}

uint64_t state_times_on_cpu(const struct state_times *times);
uint64_t state_times_blocked(const struct state_times *times);
/* Adds the time that threads of the catalog's current process spent with this stack. */
void profile_add_stack(struct profile *profile, name_id frame, enum thread_state state, uint64_t ns);
void profile_free(struct profile *profile);
