/* The report's totals as JSON. */
#include "sinks/report/process_stats.h"

#include "core/read/describe.h"

#include <math.h>

static const char *const metric_keys[METRIC_COUNT] = {
    [METRIC_CALLS] = "calls",
    [METRIC_TOTAL_NS] = "total_ns",
    [METRIC_SELF_NS] = "self_ns",
    [METRIC_GPU_NS] = "gpu_ns",
    [METRIC_SYNC_NS] = "sync_ns",
    [METRIC_ALLOCATION_NS] = "allocation_ns",
    [METRIC_LAUNCHES] = "launches",
    [METRIC_SYNCS] = "syncs",
    [METRIC_COPIES] = "copies",
    [METRIC_COPY_BYTES] = "copy_bytes",
    [METRIC_ALLOCATIONS] = "allocations",
};

json_t *json_measured(bool is_measured, uint64_t value)
{
    return is_measured ? json_count(value) : json_null();
}

static uint64_t rounded(double value)
{
    return value > 0 ? (uint64_t)fmin(value + 0.5, (double)TIME_LIMIT_NS) : 0;
}

static json_t *json_name(const struct report *report, name_id name)
{
    return name == NAME_FOLDED ? json_string(FOLDED_TEXT) : json_incref(json_array_get(report->names, name));
}

json_t *json_zone_path(const struct report *report, uint32_t zone)
{
    const struct row *rows = report->tables.zones.rows.items;
    json_t *path = json_array();
    for (; zone != WHOLE_RUN; zone = rows[zone].parent)
        json_array_insert_new(path, 0, json_name(report, rows[zone].name));
    return path;
}

struct ranked {
    double value;
    size_t index;
};

static int compare_ranked(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;
    return a->value != b->value ? COMPARE(b->value, a->value) : COMPARE(a->index, b->index);
}

static void set_durations(json_t *object, const struct histogram *durations, bool is_brief)
{
    bool any = durations->moments.count;
    json_object_set_new(object, "total_ns", json_measured(any, durations->moments.sum));
    json_object_set_new(object, "mean_ns", json_measured(any, rounded(histogram_mean(durations))));
    if (!is_brief)
        json_object_set_new(object, "min_ns", json_measured(any, durations->moments.min));
    json_object_set_new(object, "max_ns", json_measured(any, durations->moments.max));
    if (!is_brief) {
        json_object_set_new(object, "std_ns", json_measured(any, rounded(histogram_deviation(durations))));
        json_object_set_new(object, "p50_ns", json_measured(any, histogram_percentile(durations, 50)));
    }
    json_object_set_new(object, "p95_ns", json_measured(any, histogram_percentile(durations, 95)));
    if (!is_brief)
        json_object_set_new(object, "p99_ns", json_measured(any, histogram_percentile(durations, 99)));
}

static void set_partial(json_t *object, const struct row *row)
{
    json_object_set_new(object, "partial_calls", json_count(row->sums.partial_calls));
    json_object_set_new(object, "partial_ns", json_count(row->sums.partial_ns));
}

void json_set_cuda_totals(json_t *object, const struct row *row, bool has_gpu_data, bool sees_cuda_calls)
{
    for (enum metric metric = METRIC_GPU_NS; metric < METRIC_COUNT; metric++) {
        bool is_measured = metric == METRIC_GPU_NS ? has_gpu_data : sees_cuda_calls;
        json_object_set_new(object, metric_keys[metric], json_measured(is_measured, row_total(row, metric)));
    }
}

/* --- Per frame. A run without frames is one. --- */

static bool run_is_one_frame(const struct report *report)
{
    return !report->frame_source;
}

static json_t *describe_spread(const struct histogram *times)
{
    if (!times->moments.count)
        return json_null();
    return json_pack("{so so so so so so so so so}", "n", json_count(times->moments.count), "min",
                     json_count(times->moments.min), "p10", json_count(histogram_percentile(times, 10)), "p25",
                     json_count(histogram_percentile(times, 25)), "p50", json_count(histogram_percentile(times, 50)),
                     "p75", json_count(histogram_percentile(times, 75)), "p95",
                     json_count(histogram_percentile(times, 95)), "max", json_count(times->moments.max), "mean",
                     json_count(rounded(histogram_mean(times))));
}

static json_t *describe_one_time(uint64_t ns)
{
    struct histogram one = {0};
    histogram_add(&one, ns);
    json_t *spread = describe_spread(&one);
    histogram_free(&one);
    return spread;
}

static void set_time_per_frame(json_t *object, const struct report *report, const struct row *row, enum metric metric)
{
    const struct series *series = row->series[metric];
    json_t *spread = !series                    ? json_null()
                     : run_is_one_frame(report) ? describe_one_time(series->total)
                                                : describe_spread(&series->per_frame);
    json_object_set_new(object, metric_keys[metric], spread);
}

static uint64_t median_count(const struct report *report, const struct row *row, enum metric metric)
{
    if (!row->series[metric] || run_is_one_frame(report))
        return row_total(row, metric);
    return series_median(row->series[metric], row->frames);
}

/* NULL if the row ran in no frame. */
static json_t *start_per_frame(const struct report *report, const struct row *row, enum metric calls)
{
    uint64_t frames = run_is_one_frame(report) ? 1 : row->frames;
    if (!frames)
        return NULL;
    json_t *object =
        json_pack("{so so}", "frames", json_count(frames), "calls", json_count(median_count(report, row, calls)));
    set_time_per_frame(object, report, row, METRIC_TOTAL_NS);
    return object;
}

static json_t *zone_per_frame(const struct report *report, const struct row *row)
{
    json_t *object = start_per_frame(report, row, METRIC_CALLS);
    if (!object)
        return json_null();
    for (enum metric metric = METRIC_SELF_NS; metric < METRIC_LAUNCHES; metric++)
        set_time_per_frame(object, report, row, metric);
    for (enum metric metric = METRIC_LAUNCHES; metric < METRIC_COUNT; metric++)
        json_object_set_new(object, metric_keys[metric],
                            json_measured(report->sees_cuda_calls, median_count(report, row, metric)));
    return object;
}

static json_t *describe_slowest(const struct slow_frame *slowest)
{
    json_t *list = json_array();
    for (const struct slow_frame *frame = slowest; frame < slowest + SLOWEST_FRAMES && frame->duration_ns; frame++)
        json_array_append_new(list, json_pack("{so so so so}", "number", json_count(frame->number), "pid",
                                              json_count(frame->pid), "begin_ns", json_count(frame->begin_ns),
                                              "duration_ns", json_count(frame->duration_ns)));
    return list;
}

json_t *json_of_frames(const struct report *report)
{
    const struct row *whole = &report->tables.zones.rows.items[WHOLE_RUN];
    struct histogram run = {0};
    uint64_t run_ns = MIN((uint64_t)(report->end_ns - report->begin_ns), report->measured_ns);
    if (report->options.until_ns)
        run_ns = MIN(run_ns, (uint64_t)(report->options.until_ns - report->options.from_ns));
    bool is_one = run_is_one_frame(report);
    if (is_one && json_array_size(report_main_processes(report)))
        histogram_add(&run, run_ns);
    const struct histogram *durations = is_one ? &run : &whole->durations;
    uint64_t count = durations->moments.count;

    json_t *frames = json_pack("{ss sO? so}", "source", is_one ? "run" : report->frame_source, "name",
                               report->frame_name, "count", json_count(count));
    set_durations(frames, durations, false);
    json_object_set_new(frames, "per_second",
                        report->framed_ns && !is_one
                            ? json_real((double)count * NS_PER_SECOND / (double)report->framed_ns)
                            : json_null());
    json_object_set_new(frames, "slowest", describe_slowest(report->frame_sums.slowest));
    json_set_cuda_totals(frames, whole, report->has_gpu_data, report->sees_cuda_calls);
    json_t *per_frame = count ? zone_per_frame(report, whole) : json_null();
    json_object_del(per_frame, metric_keys[METRIC_CALLS]);
    json_object_del(per_frame, metric_keys[METRIC_SELF_NS]);
    json_object_set_new(per_frame, metric_keys[METRIC_TOTAL_NS], describe_spread(durations));
    json_object_set_new(frames, "per_frame", per_frame);
    histogram_free(&run);
    return frames;
}

/* --- Zones --- */

static uint64_t time_of(const struct row *row)
{
    return row->durations.moments.sum + row->sums.partial_ns;
}

static bool has_cuda_totals(const struct row *row)
{
    enum metric metric = METRIC_GPU_NS;
    while (metric < METRIC_COUNT && !row->series[metric])
        metric++;
    return metric < METRIC_COUNT;
}

/* With thousands of zones, making all of their fields takes longer than reading the trace. */
static json_t *describe_zone(const struct report *report, uint32_t zone)
{
    const struct row *rows = report->tables.zones.rows.items, *row = &rows[zone];
    uint64_t calls = row->durations.moments.count;
    uint64_t parent_ns = row->parent == WHOLE_RUN ? row->captured_ns : time_of(&rows[row->parent]);
    bool is_brief = false;
    json_t *item = json_object();
    json_object_set_new(item, "path", json_zone_path(report, zone));
    if (!is_brief || row->sums.ranges)
        json_object_set_new(item, "range", json_boolean(row->sums.ranges));
    json_object_set_new(item, "calls", json_count(calls));
    set_durations(item, &row->durations, is_brief);
    json_object_set_new(item, "self_ns", json_measured(calls, row_total(row, METRIC_SELF_NS)));
    json_object_set_new(item, "share",
                        parent_ns && time_of(row) ? json_real((double)time_of(row) / (double)parent_ns) : json_null());
    if (!is_brief || row->sums.partial_calls)
        set_partial(item, row);
    if (!is_brief || has_cuda_totals(row))
        json_set_cuda_totals(item, row, report->has_gpu_data, report->sees_cuda_calls);
    if (is_brief)
        return item;
    json_object_set_new(item, "gpu_idle_ns", json_measured(report->has_gpu_data, row->sums.idle_ns));
    json_object_set_new(item, "per_frame", zone_per_frame(report, row));
    return item;
}

json_t *json_of_zones(struct report *report)
{
    const struct row *rows = report->tables.zones.rows.items;
    size_t count = report->tables.zones.rows.count;
    struct links {
        uint32_t first_child, next_sibling;
        bool is_listed;
    } *links = memory_new(count * sizeof *links);

    /* A zone with no figures is listed only as the parent of one with some. */
    ARRAY(struct ranked) order = {0};
    for (size_t zone = count - 1; zone != WHOLE_RUN; zone--) {
        if (links[zone].is_listed || !row_is_empty(&rows[zone])) {
            links[rows[zone].parent].is_listed = true;
            *array_push(&order) = (struct ranked){(double)time_of(&rows[zone]), zone};
        }
    }
    array_sort(&order, compare_ranked);
    for (size_t place = order.count; place--;) {
        uint32_t zone = order.items[place].index;
        links[zone].next_sibling = links[rows[zone].parent].first_child;
        links[rows[zone].parent].first_child = zone;
    }
    array_free(&order);

    json_t *list = json_array();
    json_array_clear(report->zone_items);
    for (size_t zone = 0; zone < count; zone++)
        json_array_append_new(report->zone_items, json_null());
    for (uint32_t zone = links[WHOLE_RUN].first_child; zone;) {
        json_array_set_new(report->zone_items, zone, describe_zone(report, zone));
        json_array_append(list, json_array_get(report->zone_items, zone));
        if (links[zone].first_child) {
            zone = links[zone].first_child;
            continue;
        }
        while (zone && !links[zone].next_sibling)
            zone = rows[zone].parent;
        zone = links[zone].next_sibling;
    }
    free(links);
    return list;
}

/* --- Kernels, CUDA calls and sites --- */

static json_t *describe_by_name(const struct report *report, const struct row_table *table, bool are_calls)
{
    json_t *list = json_array();
    array_each (row, &table->rows) {
        if (row_is_empty(row))
            continue;
        enum metric calls = are_calls || report->has_gpu_data ? METRIC_CALLS : METRIC_LAUNCHES;
        json_t *item = json_pack("{so so so}", "name", json_name(report, row->name), "calls",
                                 json_count(row_total(row, calls)), "failures", json_count(row->sums.failures));
        set_durations(item, &row->durations, false);
        if (are_calls)
            set_partial(item, row);
        json_t *per_frame = start_per_frame(report, row, calls);
        json_object_set_new(item, "per_frame", per_frame ? per_frame : json_null());
        json_array_append_new(list, item);
    }
    json_sort_by(list, "calls");
    json_sort_by(list, "total_ns");
    return list;
}

json_t *json_of_kernels(const struct report *report)
{
    return describe_by_name(report, &report->tables.kernels, false);
}

json_t *json_of_api(const struct report *report)
{
    return describe_by_name(report, &report->tables.api, true);
}

static void set_copy_figures(json_t *item, const struct site_row *site)
{
    const struct site_sums *sums = &site->sums;
    uint64_t ns = sums->gpu_ns ? sums->gpu_ns : sums->call_ns;
    json_t *sizes = json_array();
    for (int size_class = 0; size_class < SIZE_CLASSES; size_class++) {
        uint64_t limit = size_class + 1 < SIZE_CLASSES ? size_class_limit(size_class) : site->largest_bytes;
        if (sums->sizes[size_class])
            json_array_append_new(sizes, json_pack("{so so}", "up_to_bytes", json_count(limit), "calls",
                                                   json_count(sums->sizes[size_class])));
    }
    json_object_update_new(
        item, json_pack("{so so so so so so so}", "bytes", json_count(sums->bytes), "largest_bytes",
                        json_count(site->largest_bytes), "bytes_per_second",
                        json_measured(ns, rounded((double)sums->bytes * NS_PER_SECOND / (double)MAX(ns, 1))),
                        "pageable_calls", json_measured(sums->gpu_ns, sums->pageable_calls), "pageable_bytes",
                        json_measured(sums->gpu_ns, sums->pageable_bytes), "pageable_ns",
                        json_measured(sums->gpu_ns, sums->pageable_ns), "sizes", sizes));
}

static json_t *describe_site(const struct report *report, const struct site_row *site)
{
    const struct site_key *key = &site->key;
    json_t *item = key->call ? json_pack("{so}", "name", json_name(report, key->call))
                             : json_pack("{ss}", "direction", copy_direction_names[key->direction]);
    json_object_set_new(item, "zone", json_zone_path(report, key->zone));
    json_object_set_new(
        item, "site", key->site == NAME_FOLDED ? json_pack("{ss}", "text", FOLDED_TEXT) : json_name(report, key->site));
    json_object_set_new(item, "calls", json_count(site->sums.calls));
    json_object_set_new(item, "total_ns", json_measured(site->sums.call_ns, site->sums.call_ns));
    json_object_set_new(item, "gpu_ns", json_measured(site->sums.gpu_ns, site->sums.gpu_ns));
    if (!key->call)
        set_copy_figures(item, site);
    return item;
}

json_t *json_of_sites(const struct report *report, bool copies)
{
    json_t *list = json_array();
    const struct site_row *site;
    map_each (site, &report->tables.sites) {
        if (site->sums.calls && (site->key.call == 0) == copies)
            json_array_append_new(list, describe_site(report, site));
    }
    json_sort_by(list, "total_ns");
    if (copies)
        json_sort_by(list, "bytes");
    return list;
}
