/* Time-weighted means of GPU counters, and what they say of a kernel. */
#pragma once

#include "core/counters.h"
#include "sinks/tables/report_data.h"
#include "sinks/tables/sums.h"

#define COUNTER_SUMS(C) C(AMOUNT, weighted, [COUNTER_KEYS]) C(AMOUNT, ns, [COUNTER_KEYS])
SUMS(counter_sums, COUNTER_SUMS)

void counter_sums_add(struct counter_sums *sums, const struct counter_reading *reading, counter_set keys, double ns);
/* `sums` may be NULL. */
void counter_sums_describe(const struct counter_sums *sums, struct report_counters *means);
/* "memory", "compute" or "latency" for such means; no_text if they do not tell. */
const char *counters_name_bound(const struct report_counters *means);
