/* The tables of the GPUs' counters. */
#include "core/counters.h"
#include "sinks/views/view.h"

#include <stdio.h>
#include <string.h>

static double dram_of(const json_t *means)
{
    return field_number(means, "dram_read") + field_number(means, "dram_write");
}

static struct scaled with_unit(double value, const char *unit)
{
    struct scaled scaled = scaled_number(value);
    size_t length = strlen(scaled.text);
    if (!isnan(value))
        snprintf(scaled.text + length, sizeof scaled.text - length, " %s", unit);
    return scaled;
}

// clang-format off
static struct scaled scaled_percent(double value) { return scaled_share(value / 100); }
static struct scaled scaled_watts(double value) { return with_unit(value, "W"); }
static struct scaled scaled_joules(double value) { return with_unit(value, "J"); }
static struct scaled scaled_degrees(double value) { return with_unit(value, "C"); }
static struct scaled scaled_gigahertz(double megahertz) { return with_unit(megahertz / 1000, "GHz"); }
#define PERCENT(heading, key) {heading, key, scaled_percent, 0}
// clang-format on

/* The items that have the means, with those as fields of their own. */
static json_t *rows_with_counters(const struct view *view, const char *list, bool (*has)(const json_t *means))
{
    json_t *rows = json_array();
    field_each (item, view->document, list) {
        json_t *means = json_object_get(item, "counters");
        if (!json_is_object(means) || (has && !has(means)))
            continue;
        json_t *row = json_copy(item);
        json_object_update(row, means);
        json_object_set_new(row, "dram", json_real(dram_of(means)));
        json_array_append_new(rows, row);
    }
    return rows;
}

static bool has_hardware(const json_t *means)
{
    for (enum counter_key key = 0; key < COUNTER_KEYS; key++) {
        if (COUNTER_BIT(key) & COUNTERS_OF_HARDWARE && json_object_get(means, counter_definitions[key].key))
            return true;
    }
    return false;
}

static void add_device(struct grid *grid, const json_t *device)
{
    grid_take(grid, text_format("GPU %lld, pid %lld", field_id(device, "id"), field_id(device, "pid")));
}

static void add_kernel(struct grid *grid, const json_t *kernel)
{
    rows_add_name(grid, kernel);
    grid_add(grid, field_text(kernel, "bound_by"));
}

static void add_zone(struct grid *grid, const json_t *zone)
{
    grid_take(grid, path_text(json_object_get(zone, "path")));
}

#define HARDWARE_COLUMNS                                                                          \
    PERCENT("DRAM", "dram"), PERCENT("SM issue", "sm_issue"), PERCENT("Tensor", "tensor_active"), \
        PERCENT("Occupancy", "occupancy"),                                                        \
    {                                                                                             \
        "L2", "l2_throughput", scaled_rate, 0                                                     \
    }

void table_show_counters(struct view *view)
{
    json_t *devices = rows_with_counters(view, "devices", NULL);
    json_t *kernels = rows_with_counters(view, "kernels", has_hardware);
    json_t *zones = rows_with_counters(view, "zones", has_hardware);
    rows_show_list(view, devices, "<Counters",
                   COLUMNS(PERCENT("In use", "utilization"), {"Power", "power", scaled_watts, 0},
                           {"Energy a frame", "energy_per_frame_j", scaled_joules, 0},
                           {"Clock", "sm_clock", scaled_gigahertz, 0}, PERCENT("Throttled", "throttled"),
                           {"Heat", "temperature", scaled_degrees, 0}, BYTES("Memory", "memory_used"),
                           PERCENT("SMs active", "sm_active"), PERCENT("DRAM", "dram")),
                   add_device);
    rows_show_list(view, kernels, "<Kernel|<Bound by", COLUMNS(TIME_SUM("Total", "total_ns"), HARDWARE_COLUMNS),
                   add_kernel);
    size_t top = view->top;
    view->top = view_few(view);
    json_sort_by(zones, "gpu_ns");
    rows_show_list(view, zones, "/Zone", COLUMNS(TIME("GPU time", "gpu_ns"), HARDWARE_COLUMNS), add_zone);
    view->top = top;
    json_decref(devices);
    json_decref(kernels);
    json_decref(zones);
}
