#include "sinks/analyses/counter_figures.h"

#define NEAR_PEAK_PERCENT 60

void counter_sums_add(struct counter_sums *sums, const struct counter_reading *reading, counter_set keys, double ns)
{
    for (counter_set left = reading->present & keys; left; left &= left - 1) {
        enum counter_key key = __builtin_ctz(left);
        sums->weighted[key] += reading->values[key] * ns;
        sums->ns[key] += ns;
    }
}

void counter_sums_describe(const struct counter_sums *sums, struct report_counters *means)
{
    for (enum counter_key key = 0; sums && key < COUNTER_KEYS; key++) {
        if (sums->ns[key] > 0) {
            means->exists = true;
            *row_number(report_counters_type(), means, counter_definitions[key].key) =
                round(100 * sums->weighted[key] / sums->ns[key]) / 100;
        }
    }
}

/* A kernel that is near neither peak spends its time waiting. */
const char *counters_name_bound(const struct report_counters *means)
{
    double memory = means->dram_read + means->dram_write, compute = fmax(means->sm_issue, means->tensor_active);
    if (memory >= NEAR_PEAK_PERCENT && !(compute > memory))
        return "memory";
    if (compute >= NEAR_PEAK_PERCENT)
        return "compute";
    return isnan(memory + means->sm_issue + means->tensor_active) ? no_text : "latency";
}
