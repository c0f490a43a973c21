/* Time-weighted means of GPU counters, what they say of a kernel, and their tables. */
#pragma once

#include "core/counters.h"

#include <jansson.h>

struct counter_sums {
    double weighted[COUNTER_KEYS], ns[COUNTER_KEYS];
};

void counter_sums_add(struct counter_sums *sums, const struct counter_reading *reading, counter_set keys, double ns);
void counter_sums_merge(struct counter_sums *into, const struct counter_sums *from);
/* The means by key; null if there are none. `sums` may be NULL. */
json_t *counter_sums_describe(const struct counter_sums *sums);
/* "memory", "compute" or "latency" for such means; NULL if they do not tell. */
const char *counters_name_bound(const json_t *means);
/* Whether the report is of a run with hardware counters, which lock the clocks. */
bool counters_locked_clocks(const json_t *report);
