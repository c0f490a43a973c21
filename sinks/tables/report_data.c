#define DEFINES_ROWS
#include "sinks/tables/report_data.h"

#include "core/counters.h"
#include "core/meanings.h"
#include "sinks/tables/rows_json.h"

struct report_data *report_data_new(void)
{
    struct report_data *report = row_new(arena_new(), report_data);
    report->format = REPORT_FORMAT;
    report->version = REPORT_VERSION;
    return report;
}

const struct report_identity *report_data_process(const struct report_data *report, double index)
{
    double own = (double)report->processes.count;
    if (index < own)
        return &report->processes.items[(size_t)index]->own;
    return index - own < (double)report->observed.count ? report->observed.items[(size_t)(index - own)] : NULL;
}

/* Older reports give rows only a pid. NaN if several ranks have it, as they may in containers. */
static double process_with_pid(const struct report_data *report, double pid)
{
    const struct report_identity *owner = NULL, *one;
    double found = NAN;
    for (size_t index = 0; (one = report_data_process(report, (double)index)); index++) {
        if (one->pid == pid && owner && islessgreater(one->rank, owner->rank))
            return NAN;
        if (one->pid == pid && (!owner || (isnan(owner->rank) && !isnan(one->rank)))) {
            owner = one;
            found = (double)index;
        }
    }
    return found;
}

struct report_data *report_data_read(const json_t *document)
{
    struct report_data *report = report_data_new();
    report->fault = row_read_json(report->arena, report_data_type(), report, document) ?: no_text;
    list_each (frame, &report->frames.slowest)
        frame->process = isnan(frame->process) ? process_with_pid(report, frame->pid) : frame->process;
    list_each (thread, &report->sampling.threads)
        thread->process = isnan(thread->process) ? process_with_pid(report, thread->pid) : thread->process;
    list_each (device, &report->devices) {
        const struct report_identity *owner =
            isnan(device->rank) ? report_data_process(report, process_with_pid(report, device->pid)) : NULL;
        device->rank = owner ? owner->rank : device->rank;
    }
    return report;
}

json_t *report_data_to_json(const struct report_data *report)
{
    return row_to_json(report_data_type(), report);
}

void report_data_free(struct report_data *report)
{
    arena_free(report ? report->arena : NULL);
}

bool report_counters_have_hardware(const struct report_counters *means)
{
    for (enum counter_key key = 0; key < COUNTER_KEYS; key++) {
        if (COUNTER_BIT(key) & COUNTERS_OF_HARDWARE &&
            !isnan(*row_number(report_counters_type(), means, counter_definitions[key].key)))
            return true;
    }
    return false;
}

/* Older reports and recordings show it only by having their values. */
bool report_data_has_zones_of_work(const struct report_data *report)
{
    list_each (zone, &report->zones) {
        if (zone->path.count && !name_means(zone->path.items[0], MEANS_COLLECTION))
            return true;
    }
    return false;
}

bool report_data_has_locked_clocks(const struct report_data *report)
{
    bool has_values = false;
    list_each (device, &report->devices)
        has_values |= report_counters_have_hardware(&device->counters);
    return has_values || report->run.hardware_counters.exists;
}
