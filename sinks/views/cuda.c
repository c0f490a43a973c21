/* The tables of kernels, CUDA calls, copies and GPUs. */
#include "sinks/views/view.h"

static void add_zone_and_site(struct grid *grid, const json_t *item)
{
    const json_t *zone = json_object_get(item, "zone");
    grid_take(grid, json_array_size(zone) ? path_text(zone) : text_copy("-"));
    const char *site = field_text(json_object_get(item, "site"), "text");
    grid_add(grid, *site ? site : "-");
}

static void add_copy_site(struct grid *grid, const json_t *item)
{
    grid_add(grid, field_text(item, "direction"));
    add_zone_and_site(grid, item);
}

static void add_call_site(struct grid *grid, const json_t *item)
{
    rows_add_name(grid, item);
    add_zone_and_site(grid, item);
}

static void show_kernels_and_calls(struct view *view)
{
    const struct column *by_name = COLUMNS(
        COUNT("Calls", "calls"), COUNT_IF_ANY("Failed", "failures"), TIME_SUM("Total", "total_ns"),
        TIME("Mean", "mean_ns"), TIME("p95", "p95_ns"), TIME("Max", "max_ns"), TIME_IF_ANY("Cut off", "partial_ns"));
    rows_show_list(view, view_part(view, "kernels"), "<Kernel", by_name, rows_add_name);
    rows_show_some(view, view_part(view, "api"), NULL, view_few(view), "<CUDA call", by_name, rows_add_name);
    rows_show_some(view, view_part(view, "memcpy_sites"), NULL, view_few(view), "<Copy|/Zone|<Site",
                   COLUMNS(COUNT("Calls", "calls"), BYTES_SUM("Bytes", "bytes"), BYTES("Largest", "largest_bytes"),
                           TIME_SUM("In calls", "total_ns"), {"Bandwidth", "bytes_per_second", scaled_rate, 0}),
                   add_copy_site);
    rows_show_some(view, view_part(view, "call_sites"), NULL, view_few(view), "<CUDA call|/Zone|<Site",
                   COLUMNS(COUNT("Calls", "calls"), TIME_SUM("In calls", "total_ns"), TIME_SUM("GPU time", "gpu_ns")),
                   add_call_site);
}

static void add_memory_zone(struct grid *grid, const json_t *item)
{
    grid_take(grid, path_text(json_object_get(item, "path")));
    grid_add(grid, field_text(item, "kind"));
}

static bool device_was_used(const json_t *device)
{
    return field_amount(device, "busy_ns") > 0 || json_array_size(json_object_get(device, "memory"));
}

static void show_device(struct view *view, const json_t *device, bool shows_zones)
{
    const char *name = field_text(device, "name");
    char *owner = json_array_size(view_part(view, "processes")) > 1
                      ? text_format(" of process %lld", field_id(device, "pid"))
                      : text_copy("");
    page_heading(&view->page, "GPU %lld%s%s%s", field_id(device, "id"), owner, *name ? ": " : "", name);
    free(owner);
    double busy = field_amount(device, "busy_ns"), idle = field_amount(device, "idle_ns");
    if (busy > 0)
        page_line(&view->page, 1, "busy %s (%s), idle %s; kernels %s, copies %s, memsets %s", scaled_time(busy).text,
                  scaled_share(busy / (busy + idle)).text, scaled_time(idle).text, TIME_OF(device, "kernel_ns"),
                  TIME_OF(device, "copy_ns"), TIME_OF(device, "memset_ns"));
    if (field_amount(device, "unattributed_ns") > 0)
        page_line(&view->page, 1, "%s of this has no known launch", TIME_OF(device, "unattributed_ns"));
    field_each (memory, device, "memory")
        page_line(&view->page, 1, "%s memory: %s at peak, %s at the end", field_text(memory, "kind"),
                  scaled_bytes(field_number(memory, "peak_bytes")).text,
                  scaled_bytes(field_number(memory, "in_use_bytes")).text);
    if (shows_zones)
        tree_show(view, json_object_get(device, "zones"), "^Zone",
                  COLUMNS(TIME_SUM("GPU time", "gpu_ns"), COUNT("Operations", "operations")), "gpu_ns",
                  TREE_BRIEF | TREE_HIDES_EMPTY);
    rows_show_list(view, json_object_get(device, "memory_by_zone"), "/Allocated in|<Kind",
                   COLUMNS(COUNT("Allocs", "allocations"), BYTES_SUM("Bytes", "allocated_bytes"),
                           BYTES("Peak", "peak_bytes"), BYTES_SUM("At the end", "in_use_bytes")),
                   add_memory_zone);
}

static void show_devices(struct view *view)
{
    size_t used = 0, with_zones = 0;
    field_each (device, view->document, "devices")
        with_zones += json_array_size(json_object_get(device, "zones")) != 0;
    field_each (device, view->document, "devices") {
        /* With one device to a process, its zones are much like those of the table above. */
        if (device_was_used(device) && used++ < view_few(view))
            show_device(view, device,
                        with_zones > (view->top_is_chosen ? 1 : MAX(1, json_array_size(view_part(view, "processes")))));
    }
    if (used > view_few(view))
        page_heading(&view->page, "(%zu more GPUs)", used - view_few(view));
}

void table_show_cuda(struct view *view)
{
    show_kernels_and_calls(view);
    show_devices(view);
}
