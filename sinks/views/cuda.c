/* The sections on kernels, CUDA calls, copies and GPUs. */
#include "sinks/views/tree.h"

static void add_zone_and_site(struct view *view, const struct report_site_calls *at)
{
    grid_add(&view->grid, at->zone.count ? path_words(view->arena, &at->zone) : "-");
    grid_add(&view->grid, *at->site.text ? at->site.text : "-");
}

static void add_copy_site(struct view *view, const void *site)
{
    add_zone_and_site(view, &((const struct report_copy_site *)site)->at);
}

static void add_call_site(struct view *view, const void *site)
{
    add_zone_and_site(view, &((const struct report_call_site *)site)->at);
}

// clang-format off
#define CALLS_FIGURES \
    {"Calls", AT(own.calls), AS_COUNT | SUMMED}, {"Failed", AT(own.failures), AS_COUNT | SUMMED | IF_ANY}, \
    {"Total", AT(own.time.total_ns), AS_TIME | SUMMED}, {"Mean", AT(own.time.mean_ns), AS_TIME}, \
    {"p95", AT(own.time.p95_ns), AS_TIME}, {"Max", AT(own.time.max_ns), AS_TIME}
// clang-format on

static void add_inputs_and_roof(struct view *view, const void *row)
{
    const struct report_operator *operator= row;
    const char *shapes = *operator->shapes == '[' ? operator->shapes + 1 : "]";
    grid_add(&view->grid, arena_format(view->arena, "%s %.*s", operator->dtype, (int)strlen(shapes) - 1, shapes));
    grid_add(&view->grid, *operator->roof ? operator->roof : "-");
}

static void show_efficiency(struct view *view)
{
    const struct report_data *report = view->report;
    const struct report_kernel_class *first = list_first(&report->kernel_classes);
    if (first && first->total_ns > 0 && (report->kernel_classes.count > 1 || strcmp(first->class, "other") != 0))
        listing_show(view, report->kernel_classes, report_kernel_class, "<Kernel class", .name = AT(class),
                     .whole = list_total(&report->kernel_classes, total_ns),
                     FIGURES({"Calls", AT(calls), AS_COUNT | SUMMED}, {"Total", AT(total_ns), AS_TIME | SUMMED},
                             {"Share", AT(total_ns), AS_PART | SUMMED}));
    listing_show(view, report->operators, report_operator, "<Operator, by shape|<Inputs|<Limit", .name = AT(name),
                 .add_names = add_inputs_and_roof,
                 FIGURES({"Calls", AT(calls), AS_COUNT | SUMMED}, {"GPU time", AT(gpu_ns), AS_TIME | SUMMED},
                         {"FLOPs", AT(flops), AS_COUNT | SUMMED}, {"Of limit", AT(peak_share), AS_SHARE}));
}

static void show_kernels_and_calls(struct view *view)
{
    const struct report_data *report = view->report;
    show_efficiency(view);
    listing_show(view, report->kernels, report_kernel, "<Kernel", .name = AT(own.name), FIGURES(CALLS_FIGURES));
    listing_show(view, report->api, report_api_call, "<CUDA call", .name = AT(own.name), .most = view_few(view),
                 FIGURES(CALLS_FIGURES, {"Cut off", AT(partial_ns), AS_TIME | SUMMED | IF_ANY}));
    listing_show(view, report->memcpy_sites, report_copy_site, "<Copy|/Zone|<Site", .name = AT(direction),
                 .add_names = add_copy_site, .also_searched = 2, .most = view_few(view),
                 FIGURES({"Calls", AT(at.calls), AS_COUNT | SUMMED}, {"Bytes", AT(bytes), AS_BYTES | SUMMED},
                         {"Largest", AT(largest_bytes), AS_BYTES}, {"In calls", AT(at.total_ns), AS_TIME | SUMMED},
                         {"Bandwidth", AT(bytes_per_second), AS_RATE}));
    listing_show(view, report->call_sites, report_call_site, "<CUDA call|/Zone|<Site", .name = AT(name),
                 .add_names = add_call_site, .also_searched = 2, .most = view_few(view),
                 FIGURES({"Calls", AT(at.calls), AS_COUNT | SUMMED}, {"In calls", AT(at.total_ns), AS_TIME | SUMMED},
                         {"GPU time", AT(at.gpu_ns), AS_TIME | SUMMED}));
}

static void show_device_zones(struct view *view, const struct report_device *device)
{
    typedef struct report_zone listed;
    report_zone_list zones = {0};
    list_each (own, &device->zones) {
        struct report_zone *zone = list_add_new(view->arena, &zones, report_zone);
        zone->path = own->path;
        zone->cuda.gpu_ns = own->gpu_ns;
        zone->calls = own->operations;
    }
    tree_show(view, &zones, TREE_BRIEF | TREE_HIDES_EMPTY,
              &(struct listing){"^Zone", .order = AT(cuda.gpu_ns),
                                FIGURES({"GPU time", AT(cuda.gpu_ns), AS_TIME | SUMMED},
                                        {"Operations", AT(calls), AS_COUNT | SUMMED})});
}

static void add_memory_zone(struct view *view, const void *row)
{
    const struct report_memory_use *use = row;
    grid_add(&view->grid, path_words(view->arena, &use->path));
    grid_add(&view->grid, use->kind);
}

static void show_device(struct view *view, const struct report_device *device, bool shows_zones)
{
    const char *owner =
        view->report->processes.count > 1 ? arena_format(view->arena, " of process %.0f", amount(device->pid)) : "";
    page_heading(&view->page, "GPU %.0f%s%s%s", amount(device->id), owner, *device->name ? ": " : "", device->name);
    double busy = device->busy_ns, idle = amount(device->idle_ns);
    if (busy > 0)
        page_line(&view->page, 1, "busy %s (%s), idle %s; kernels %s, copies %s, memsets %s", scaled_time(busy).text,
                  scaled_share(busy / (busy + idle)).text, scaled_time(idle).text, scaled_time(device->kernel_ns).text,
                  scaled_time(device->copy_ns).text, scaled_time(device->memset_ns).text);
    if (device->unattributed_ns > 0)
        page_line(&view->page, 1, "%s of this has no known launch", scaled_time(device->unattributed_ns).text);
    list_each (memory, &device->memory)
        page_line(&view->page, 1, "%s memory: %s at peak, %s at the end", memory->kind,
                  scaled_bytes(memory->peak_bytes).text, scaled_bytes(memory->in_use_bytes).text);
    if (shows_zones)
        show_device_zones(view, device);
    listing_show(view, device->memory_by_zone, report_memory_use, "/Allocated in|<Kind", .add_names = add_memory_zone,
                 FIGURES({"Allocs", AT(allocations), AS_COUNT | SUMMED},
                         {"Bytes", AT(allocated_bytes), AS_BYTES | SUMMED}, {"Peak", AT(peak_bytes), AS_BYTES},
                         {"At the end", AT(in_use_bytes), AS_BYTES | SUMMED}));
}

void view_show_cuda(struct view *view)
{
    show_kernels_and_calls(view);
    size_t used = 0, with_zones = 0;
    list_each (device, &view->report->devices)
        with_zones += device->zones.count != 0;
    /* With one device to a process, its zones are much like those of the tree above. */
    bool shows_zones = with_zones > (view->top_is_chosen ? 1 : MAX(1, view->report->processes.count));
    list_each (device, &view->report->devices) {
        if ((device->busy_ns > 0 || device->memory.count) && used++ < view_few(view))
            show_device(view, device, shows_zones);
    }
    if (used > view_few(view))
        page_heading(&view->page, "(%zu more GPUs)", used - view_few(view));
}
