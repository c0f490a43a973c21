/* The section on the GPUs' counters. */
#include "sinks/views/listing.h"

static void add_device(struct view *view, const void *row)
{
    const struct report_device *device = row;
    grid_format(&view->grid, "GPU %.0f, pid %.0f", amount(device->id), amount(device->pid));
}

static void add_bound(struct view *view, const void *kernel)
{
    grid_add(&view->grid, ((const struct report_kernel *)kernel)->bound_by);
}

static void add_zone(struct view *view, const void *zone)
{
    grid_add(&view->grid, path_words(view->arena, &((const struct report_zone *)zone)->path));
}

// clang-format off
#define HARDWARE_FIGURES \
    {"DRAM", AT(counters), AS_DRAM}, {"SM issue", AT(counters.sm_issue), AS_PERCENT}, \
    {"Tensor", AT(counters.tensor_active), AS_PERCENT}, {"Occupancy", AT(counters.occupancy), AS_PERCENT}, \
    {"L2", AT(counters.l2_throughput), AS_RATE}
// clang-format on

static bool has_hardware(const struct report_counters *means)
{
    return means->exists && report_counters_have_hardware(means);
}

void view_show_counters(struct view *view)
{
    const struct report_data *report = view->report;
    listing_show(view, rows_where(view, device, &report->devices, device->counters.exists), report_device, "<Counters",
                 .add_names = add_device,
                 FIGURES({"In use", AT(counters.utilization), AS_PERCENT}, {"Power", AT(counters.power), AS_WATTS},
                         {"Energy a frame", AT(energy_per_frame_j), AS_JOULES},
                         {"Clock", AT(counters.sm_clock), AS_CLOCK}, {"Throttled", AT(counters.throttled), AS_PERCENT},
                         {"Heat", AT(counters.temperature), AS_DEGREES}, {"Memory", AT(counters.memory_used), AS_BYTES},
                         {"SMs active", AT(counters.sm_active), AS_PERCENT}, {"DRAM", AT(counters), AS_DRAM}));
    listing_show(view, rows_where(view, kernel, &report->kernels, has_hardware(&kernel->counters)), report_kernel,
                 "<Kernel|<Bound by", .name = AT(own.name), .add_names = add_bound,
                 FIGURES({"Total", AT(own.time.total_ns), AS_TIME | SUMMED}, HARDWARE_FIGURES));
    listing_show(view, rows_where(view, zone, &report->zones, has_hardware(&zone->counters)), report_zone, "/Zone",
                 .add_names = add_zone, .order = AT(cuda.gpu_ns), .most = view_few(view),
                 FIGURES({"GPU time", AT(cuda.gpu_ns), AS_TIME}, HARDWARE_FIGURES));
}
