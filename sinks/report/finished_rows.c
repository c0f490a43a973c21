/* Turns the report's totals into finished rows: the frames, zones, kernels, CUDA calls and sites. */
#include "sinks/report/process_stats.h"

#include "core/read/describe.h"

text_list report_zone_path(struct report *report, uint32_t zone)
{
    const struct row *rows = report->tables.zones.rows.items;
    text_list *path = array_at(&report->zone_paths, zone);
    if (path->items)
        return *path;
    size_t depth = rows[zone].depth;
    *path = (text_list){arena_allocate(report->arena, MAX(depth, 1) * sizeof *path->items), depth, depth};
    for (; zone != WHOLE_RUN; zone = rows[zone].parent)
        path->items[--depth] = report_name_text(report, rows[zone].name);
    return *path;
}

static void set_durations(struct report_durations *time, const struct histogram *durations)
{
    if (!durations->moments.count)
        return;
    time->total_ns = (double)durations->moments.sum;
    time->mean_ns = round(histogram_mean(durations));
    time->min_ns = (double)durations->moments.min;
    time->max_ns = (double)durations->moments.max;
    time->std_ns = round(amount(histogram_deviation(durations)));
    time->p50_ns = (double)histogram_percentile(durations, 50);
    time->p95_ns = (double)histogram_percentile(durations, 95);
    time->p99_ns = (double)histogram_percentile(durations, 99);
}

static double total_if(bool is_measured, const struct row *row, enum metric metric)
{
    return measured(is_measured, (double)row_total(row, metric));
}

struct report_cuda report_cuda_totals(const struct row *row, bool has_gpu_data, bool sees_cuda_calls)
{
    return (struct report_cuda){.gpu_ns = total_if(has_gpu_data, row, METRIC_GPU_NS),
                                .sync_ns = total_if(sees_cuda_calls, row, METRIC_SYNC_NS),
                                .allocation_ns = total_if(sees_cuda_calls, row, METRIC_ALLOCATION_NS),
                                .launches = total_if(sees_cuda_calls, row, METRIC_LAUNCHES),
                                .syncs = total_if(sees_cuda_calls, row, METRIC_SYNCS),
                                .copies = total_if(sees_cuda_calls, row, METRIC_COPIES),
                                .copy_bytes = total_if(sees_cuda_calls, row, METRIC_COPY_BYTES),
                                .allocations = total_if(sees_cuda_calls, row, METRIC_ALLOCATIONS)};
}

/* --- Per frame. A run without frames is one. --- */

/* For the rows. Found frames have edges only as sharp as samples, and a gate must not depend on whether they are found.
 */
static bool run_is_one_frame(const struct report *report)
{
    return !report->frame_source || strcmp(report->frame_source, FRAMES_FOUND) == 0;
}

static uint64_t frames_of(const struct report *report, const struct row *row)
{
    return run_is_one_frame(report) ? 1 : row->frames;
}

static void set_spread(struct report_spread *spread, const struct histogram *times)
{
    if (times->moments.count)
        *spread = (struct report_spread){.exists = true,
                                         .n = (double)times->moments.count,
                                         .min = (double)times->moments.min,
                                         .p10 = (double)histogram_percentile(times, 10),
                                         .p25 = (double)histogram_percentile(times, 25),
                                         .p50 = (double)histogram_percentile(times, 50),
                                         .p75 = (double)histogram_percentile(times, 75),
                                         .p95 = (double)histogram_percentile(times, 95),
                                         .max = (double)times->moments.max,
                                         .mean = round(histogram_mean(times))};
}

static void set_time_per_frame(struct report_spread *spread, const struct report *report, const struct series *series)
{
    struct histogram one = {0};
    if (series && run_is_one_frame(report))
        histogram_add(&one, series->total);
    set_spread(spread, series && !run_is_one_frame(report) ? &series->per_frame : &one);
    histogram_free(&one);
}

static double median_count(const struct report *report, const struct row *row, enum metric metric)
{
    bool is_total = !row->series[metric] || run_is_one_frame(report);
    return (double)(is_total ? row_total(row, metric) : series_median(row->series[metric], row->frames));
}

/* Returns whether the row ran in a frame. */
static bool set_calls_per_frame(struct report_calls_per_frame *each, const struct report *report, const struct row *row,
                                enum metric calls)
{
    if (!frames_of(report, row))
        return false;
    each->frames = (double)frames_of(report, row);
    each->calls = median_count(report, row, calls);
    set_time_per_frame(&each->total_ns, report, row->series[METRIC_TOTAL_NS]);
    return true;
}

static void set_cuda_per_frame(struct report_cuda_per_frame *each, const struct report *report, const struct row *row)
{
    set_time_per_frame(&each->gpu_ns, report, row->series[METRIC_GPU_NS]);
    set_time_per_frame(&each->sync_ns, report, row->series[METRIC_SYNC_NS]);
    set_time_per_frame(&each->allocation_ns, report, row->series[METRIC_ALLOCATION_NS]);
    if (!report->sees_cuda_calls)
        return;
    each->launches = median_count(report, row, METRIC_LAUNCHES);
    each->syncs = median_count(report, row, METRIC_SYNCS);
    each->copies = median_count(report, row, METRIC_COPIES);
    each->copy_bytes = median_count(report, row, METRIC_COPY_BYTES);
    each->allocations = median_count(report, row, METRIC_ALLOCATIONS);
}

static void finish_frames(const struct report *report, struct report_frames *frames)
{
    const struct row *whole = &report->tables.zones.rows.items[WHOLE_RUN];
    struct histogram run = {0};
    uint64_t run_ns = MIN((uint64_t)(report->end_ns - report->begin_ns), report->measured_ns);
    if (report->options.until_ns)
        run_ns = MIN(run_ns, (uint64_t)(report->options.until_ns - report->options.from_ns));
    bool is_one = !report->frame_source;
    if (is_one && (report->data->processes.count || report->data->observed.count))
        histogram_add(&run, run_ns);
    const struct histogram *durations = is_one ? &run : &whole->durations;

    frames->exists = true;
    frames->source = is_one ? "run" : report->frame_source;
    frames->count = (double)durations->moments.count;
    set_durations(&frames->time, durations);
    if (report->framed_ns && !is_one)
        frames->per_second = frames->count * NS_PER_SECOND / (double)report->framed_ns;
    frames->cuda = report_cuda_totals(whole, report->has_gpu_data, report->sees_cuda_calls);
    frames->per_frame.exists = frames->count && frames_of(report, whole);
    if (frames->per_frame.exists) {
        frames->per_frame.frames = is_one ? 1 : (double)whole->frames;
        set_spread(&frames->per_frame.total_ns, durations);
        set_cuda_per_frame(&frames->per_frame.cuda, report, whole);
    }
    histogram_free(&run);
}

/* --- Zones --- */

static double time_of(const struct row *row)
{
    return (double)(row->durations.moments.sum + row->sums.partial_ns);
}

static struct report_zone *finish_zone(struct report *report, uint32_t index)
{
    const struct row *rows = report->tables.zones.rows.items, *row = &rows[index];
    double parent_ns = row->parent == WHOLE_RUN ? (double)row->captured_ns : time_of(&rows[row->parent]);
    struct report_zone *zone = row_new(report->arena, report_zone);
    zone->path = report_zone_path(report, index);
    zone->range = row->sums.ranges;
    zone->calls = (double)row->durations.moments.count;
    set_durations(&zone->time, &row->durations);
    zone->self_ns = total_if(row->durations.moments.count, row, METRIC_SELF_NS);
    zone->share = parent_ns > 0 && time_of(row) > 0 ? time_of(row) / parent_ns : NAN;
    zone->partial_calls = (double)row->sums.partial_calls;
    zone->partial_ns = (double)row->sums.partial_ns;
    zone->cuda = report_cuda_totals(row, report->has_gpu_data, report->sees_cuda_calls);
    zone->gpu_idle_ns = measured(report->has_gpu_data, (double)row->sums.idle_ns);
    zone->per_frame.exists = set_calls_per_frame(&zone->per_frame.own, report, row, METRIC_CALLS);
    if (zone->per_frame.exists) {
        set_time_per_frame(&zone->per_frame.self_ns, report, row->series[METRIC_SELF_NS]);
        set_cuda_per_frame(&zone->per_frame.cuda, report, row);
    }
    return zone;
}

/* Each zone is followed by those inside it, the longest first. */
static void finish_zones(struct report *report)
{
    const struct row *rows = report->tables.zones.rows.items;
    size_t count = report->tables.zones.rows.count;
    struct links {
        double ns;
        uint32_t first_child, next_sibling;
        bool is_listed;
    } *links = memory_new(count * sizeof *links);

    /* A zone with no figures is listed only as the parent of one with some. */
    for (size_t zone = count - 1; zone != WHOLE_RUN; zone--) {
        links[zone].ns = time_of(&rows[zone]);
        links[zone].is_listed |= !row_is_empty(&rows[zone]);
        links[rows[zone].parent].is_listed |= links[zone].is_listed;
    }
    LIST(struct links) order = {0};
    for (size_t zone = WHOLE_RUN + 1; zone < count; zone++) {
        if (links[zone].is_listed)
            *array_push(&order) = &links[zone];
    }
    list_sort(&order, ns);
    for (size_t place = order.count; place--;) {
        uint32_t zone = order.items[place] - links;
        links[zone].next_sibling = links[rows[zone].parent].first_child;
        links[rows[zone].parent].first_child = zone;
    }
    array_free(&order);

    for (uint32_t zone = links[WHOLE_RUN].first_child; zone;) {
        *array_at(&report->zone_rows, zone) = list_add(report->arena, &report->data->zones, finish_zone(report, zone));
        if (links[zone].first_child) {
            zone = links[zone].first_child;
            continue;
        }
        while (zone && !links[zone].next_sibling)
            zone = rows[zone].parent;
        zone = links[zone].next_sibling;
    }
    free(links);
}

/* --- Kernels, CUDA calls and sites --- */

static void set_calls(struct report_calls *own, const struct report *report, const struct row *row, enum metric calls)
{
    own->name = report_name_text(report, row->name);
    own->calls = (double)row_total(row, calls);
    own->failures = (double)row->sums.failures;
    set_durations(&own->time, &row->durations);
    own->per_frame.exists = set_calls_per_frame(&own->per_frame, report, row, calls);
}

static void finish_kernels_and_calls(const struct report *report, struct report_data *data)
{
    array_each (row, &report->tables.kernels.rows) {
        if (!row_is_empty(row))
            set_calls(&list_add_new(data->arena, &data->kernels, report_kernel)->own, report, row,
                      report->has_gpu_data ? METRIC_CALLS : METRIC_LAUNCHES);
    }
    array_each (row, &report->tables.api.rows) {
        if (row_is_empty(row))
            continue;
        struct report_api_call *call = list_add_new(data->arena, &data->api, report_api_call);
        set_calls(&call->own, report, row, METRIC_CALLS);
        call->partial_calls = (double)row->sums.partial_calls;
        call->partial_ns = (double)row->sums.partial_ns;
    }
    list_sort(&data->kernels, own.calls);
    list_sort(&data->kernels, own.time.total_ns);
    list_sort(&data->api, own.calls);
    list_sort(&data->api, own.time.total_ns);
}

static void set_site_calls(struct report_site_calls *at, struct report *report, const struct site_sums *site)
{
    struct site_key key = site_key_of(site);
    at->zone = report_zone_path(report, key.zone);
    if (key.site == NAME_FOLDED) {
        at->site.exists = true;
        at->site.text = FOLDED_TEXT;
    } else if (report->names.items[key.site].site) {
        at->site = *report->names.items[key.site].site;
    }
    at->calls = (double)site->calls;
    at->total_ns = measured(site->call_ns, (double)site->call_ns);
    at->gpu_ns = measured(site->gpu_ns, (double)site->gpu_ns);
}

static void finish_copy_site(struct report *report, const struct site_sums *site)
{
    struct report_copy_site *row = list_add_new(report->arena, &report->data->memcpy_sites, report_copy_site);
    uint64_t ns = site->gpu_ns ? site->gpu_ns : site->call_ns;
    row->direction = copy_direction_names[site_key_of(site).direction];
    set_site_calls(&row->at, report, site);
    row->bytes = (double)site->bytes;
    row->largest_bytes = (double)site->largest_bytes;
    row->bytes_per_second = ns ? round(row->bytes * NS_PER_SECOND / (double)ns) : NAN;
    row->pageable_calls = measured(site->gpu_ns, (double)site->pageable_calls);
    row->pageable_bytes = measured(site->gpu_ns, (double)site->pageable_bytes);
    row->pageable_ns = measured(site->gpu_ns, (double)site->pageable_ns);
    row->tiny_calls = (double)site->tiny_calls;
    row->tiny_bytes = (double)site->tiny_bytes;
    row->tiny_call_ns = (double)site->tiny_call_ns;
    row->tiny_gpu_ns = (double)site->tiny_gpu_ns;
    for (int size_class = 0; size_class < SIZE_CLASSES; size_class++) {
        uint64_t limit = size_class + 1 < SIZE_CLASSES ? size_class_limit(size_class) : site->largest_bytes;
        if (site->sizes[size_class])
            *list_add_new(report->arena, &row->sizes, report_size_class) =
                (struct report_size_class){true, (double)limit, (double)site->sizes[size_class]};
    }
}

static void finish_sites(struct report *report, struct report_data *data)
{
    const struct site_sums *site;
    map_each (site, &report->tables.sites) {
        struct site_key key = site_key_of(site);
        if (site->calls && key.call) {
            struct report_call_site *row = list_add_new(data->arena, &data->call_sites, report_call_site);
            row->name = report_name_text(report, key.call);
            set_site_calls(&row->at, report, site);
        } else if (site->calls) {
            finish_copy_site(report, site);
        }
    }
    list_sort(&data->call_sites, at.total_ns);
    list_sort(&data->memcpy_sites, at.total_ns);
    list_sort(&data->memcpy_sites, bytes);
}

void report_finish_rows(struct report *report)
{
    finish_frames(report, &report->data->frames);
    finish_zones(report);
    finish_kernels_and_calls(report, report->data);
    finish_sites(report, report->data);
}
