#include "sinks/analyses/counter_figures.h"

#include "sinks/report/fields.h"
#include "sinks/report/process_stats.h"

#include <stdio.h>

#define NEAR_PEAK_PERCENT 60

void counter_sums_add(struct counter_sums *sums, const struct counter_reading *reading, counter_set keys, double ns)
{
    for (counter_set left = reading->present & keys; left; left &= left - 1) {
        enum counter_key key = __builtin_ctz(left);
        sums->weighted[key] += reading->values[key] * ns;
        sums->ns[key] += ns;
    }
}

void counter_sums_merge(struct counter_sums *into, const struct counter_sums *from)
{
    for (enum counter_key key = 0; key < COUNTER_KEYS; key++) {
        into->weighted[key] += from->weighted[key];
        into->ns[key] += from->ns[key];
    }
}

json_t *counter_sums_describe(const struct counter_sums *sums)
{
    json_t *means = NULL;
    for (enum counter_key key = 0; sums && key < COUNTER_KEYS; key++) {
        if (sums->ns[key] > 0) {
            means = means ? means : json_object();
            json_object_set_new(means, counter_definitions[key].key,
                                json_real(round(100 * sums->weighted[key] / sums->ns[key]) / 100));
        }
    }
    return means ? means : json_null();
}

static double dram_of(const json_t *means)
{
    return field_number(means, "dram_read") + field_number(means, "dram_write");
}

/* A kernel that is near neither peak spends its time waiting. */
const char *counters_name_bound(const json_t *means)
{
    double memory = dram_of(means), issue = field_number(means, "sm_issue");
    double tensor = field_number(means, "tensor_active"), compute = fmax(issue, tensor);
    if (memory >= NEAR_PEAK_PERCENT && !(compute > memory))
        return "memory";
    if (compute >= NEAR_PEAK_PERCENT)
        return "compute";
    return isnan(memory + issue + tensor) ? NULL : "latency";
}

static bool has_hardware(const json_t *means)
{
    for (enum counter_key key = 0; key < COUNTER_KEYS; key++) {
        if (COUNTER_BIT(key) & COUNTERS_OF_HARDWARE && json_object_get(means, counter_definitions[key].key))
            return true;
    }
    return false;
}

/* Older reports and recordings show it only by having their values. */
bool counters_locked_clocks(const json_t *report)
{
    bool has_values = false;
    field_each (device, report, "devices")
        has_values |= has_hardware(json_object_get(device, "counters"));
    return has_values || json_is_object(json_object_get(json_object_get(report, "run"), "hardware_counters"));
}
