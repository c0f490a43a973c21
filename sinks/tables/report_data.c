#define DEFINES_ROWS
#include "sinks/tables/report_data.h"

#include "core/counters.h"
#include "sinks/tables/rows_json.h"

struct report_data *report_data_new(void)
{
    struct report_data *report = row_new(arena_new(), report_data);
    report->format = REPORT_FORMAT;
    report->version = REPORT_VERSION;
    return report;
}

/* Earlier releases gave a device only its pid, which ranks in containers may share. */
static void find_rank(const struct report_data *report, struct report_device *device)
{
    size_t owners = 0;
    list_each (process, &report->processes) {
        if (process->own.pid == device->pid)
            device->rank = measured(!owners++, process->own.rank);
    }
}

struct report_data *report_data_read(const json_t *document)
{
    struct report_data *report = report_data_new();
    report->fault = row_read_json(report->arena, report_data_type(), report, document) ?: no_text;
    list_each (device, &report->devices) {
        if (isnan(device->rank))
            find_rank(report, device);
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
bool report_data_has_locked_clocks(const struct report_data *report)
{
    bool has_values = false;
    list_each (device, &report->devices)
        has_values |= report_counters_have_hardware(&device->counters);
    return has_values || report->run.hardware_counters.exists;
}
