/* What the report says of each process on its own: its figures, its threads, its health and where it stood. */
#include "sinks/report/process_stats.h"

#include "core/control.h"
#include "core/files.h"
#include "core/read/describe.h"
#include "core/text.h"
#include "core/zone_names.h"

#include <inttypes.h>

#define OPEN_RANGES_LISTED 100

void report_note(struct report *report, char *text)
{
    json_t *note = json_string(text), *other;
    free(text);
    size_t index;
    json_array_foreach (report->notes, index, other) {
        if (json_equal(note, other)) {
            json_decref(note);
            return;
        }
    }
    json_array_append_new(report->notes, note);
}

void processes_note_open_span(struct process_stats *stats, const struct span *span)
{
    static const char *const kinds[] = {[SPAN_ZONE] = "zone", [SPAN_CALL] = "call", [SPAN_RANGE] = "range"};
    const struct process *process = stats->process;
    bool is_range = span->kind == SPAN_RANGE;
    if (process->ending == ENDING_EXITED || (is_range && json_array_size(stats->open_ranges) >= OPEN_RANGES_LISTED))
        return;
    json_t *item = json_pack("{ss ss so}", "name", dictionary_text(process->dictionary, span->label.text), "kind",
                             kinds[span->kind], "age_ns", json_count(span->end_ns - span->begin_ns));
    if (is_range)
        json_array_append_new(stats->open_ranges, item); /* the oldest comes first */
    else
        json_array_insert_new(stats->open_spans, 0, item); /* the innermost comes first */
}

/* `thread` is NULL for ranges. Empties `open`. */
static void add_standing(struct process_stats *stats, const struct thread_view *thread, json_t *open)
{
    struct report *report = stats->report;
    if (!json_array_size(open))
        return;
    json_array_append_new(report->last_seen, json_pack("{sI so ss? so}", "pid", (json_int_t)stats->process->pid, "tid",
                                                       json_measured(thread, thread ? thread->tid : 0), "thread",
                                                       thread ? thread->name : NULL, "open", json_copy(open)));
    json_array_clear(open);
}

void processes_thread_end(struct sink *sink, const struct thread_view *thread)
{
    struct process_stats *stats = stats_of(sink);
    add_standing(stats, thread, stats->open_spans);
    stats->wait_ticks += thread->health.wait_ticks;
    if (thread->tid == CONTROL_TID)
        return;

    struct thread_row *row = stats->threads.count < THREADS_MAX ? array_push(&stats->threads) : NULL;
    if (!row) { /* the busiest keep their places */
        stats->unlisted_threads++;
        row = stats->threads.items;
        array_each (other, &stats->threads)
            row = other->events < row->events ? other : row;
        if (row->events >= thread->events)
            return;
        free(row->name);
    }
    *row = (struct thread_row){text_copy(thread->name), thread->tid, thread->events, thread->health};
}

static uint64_t ns_of_ticks(const struct process *process, double ticks)
{
    double ns = ticks * process->ns_per_tick;
    return ns > 0 ? (uint64_t)MIN(ns, (double)TIME_LIMIT_NS) : 0;
}

static void add_threads(struct process_stats *stats)
{
    struct report *report = stats->report;
    const struct process *process = stats->process;
    array_each (thread, &stats->threads) {
        const struct stream_health *health = &thread->health;
        char *name = text_copy_valid(thread->name);
        json_t *high_water =
            health->ring_blocks ? json_real((double)health->ring_high_water / health->ring_blocks) : json_null();
        json_array_append_new(report->threads,
                              json_pack("{sI sI ss so so so so so so}", "pid", (json_int_t)process->pid, "tid",
                                        (json_int_t)thread->tid, "name", name, "events", json_count(thread->events),
                                        "dropped", json_count(health->dropped), "unmatched_ends",
                                        json_count(health->unmatched_ends), "ring_high_water", high_water, "waits",
                                        json_count(health->waits), "wait_ns",
                                        json_count(ns_of_ticks(process, (double)health->wait_ticks))));
        free(name);
    }
}

static json_t *estimate_overhead(const struct process_stats *stats)
{
    const char *cost = dictionary_fact(stats->process->dictionary, FACT_RUN, RUN_CLOCK_COST);
    if (!cost)
        return json_null();
    double ticks = 2 * (double)strtoull(cost, NULL, 10) / CLOCK_COST_READS * (double)stats->process->emitted;
    return json_count(ns_of_ticks(stats->process, ticks + (double)stats->wait_ticks));
}

static uint64_t time_in_top_level_zones(const struct row_table *zones)
{
    uint64_t ns = 0;
    array_each (row, &zones->rows)
        ns += row->depth == 1 && !row->sums.ranges ? row->durations.moments.sum + row->sums.partial_ns : 0;
    return ns;
}

static json_t *describe_figures(struct process_stats *stats)
{
    struct report *report = stats->report;
    const struct process *process = stats->process;
    const struct row *whole = &stats->tables.zones.rows.items[WHOLE_RUN];
    const struct histogram *frames = &whole->durations;
    uint64_t count = frames->moments.count;
    bool gpu = has_gpu_data(process) || whole->series[METRIC_GPU_NS];
    bool calls = gpu || stats->tables.api.rows.count > 1;
    report->has_gpu_data |= gpu;
    report->sees_cuda_calls |= calls;

    json_t *item = describe_process(process);
    json_object_update_new(
        item, json_pack("{ss? so so so so so so so so}", "cpu", dictionary_fact(process->dictionary, FACT_RUN, RUN_CPU),
                        "duration_ns", json_count(process->end_ns - process->begin_ns), "zone_ns",
                        json_count(time_in_top_level_zones(&stats->tables.zones)), "frames_total",
                        json_count(stats->frames.sums.total), "warmup_frames", json_count(stats->frames.sums.warmup),
                        "frames", json_count(count), "frame_mean_ns",
                        json_measured(count, count ? (frames->moments.sum + count / 2) / count : 0), "frame_p50_ns",
                        json_measured(count, histogram_percentile(frames, 50)), "frame_p95_ns",
                        json_measured(count, histogram_percentile(frames, 95))));
    json_set_cuda_totals(item, whole, gpu, calls);
    json_object_set_new(item, "gpu_busy_ns", json_measured(gpu, stats->idleness.busy_ns));
    json_object_set_new(item, "gpu_idle_ns", json_measured(gpu, stats->idleness.idle_ns));
    json_object_set_new(item, "overhead_ns", estimate_overhead(stats));
    return item;
}

static void add_frames(struct process_stats *stats)
{
    struct report *report = stats->report;
    const struct frame_sums *own = &stats->frames.sums;
    struct frame_sums *all = &report->frame_sums;
    all->total += own->total;
    all->warmup += own->warmup;
    report->framed_ns += (uint64_t)own->last_ns - own->first_ns;
    for (int place = 0; place < SLOWEST_FRAMES; place++)
        frames_rank_slow(all->slowest, own->slowest[place]);

    bool has_frames = stats->frames.begun > (stats->frame ? 1 : 0);
    if (has_frames && !report->frame_source) {
        report->frame_source = stats->frame ? "frame" : "root";
        report->frame_name = json_string(stats->frame ? stats->frame
                                                      : row_names_text(&stats->row_names, stats->process->dictionary,
                                                                       MIN(stats->frames.root_name, NAME_TABLE_FULL)));
    }
}

static void suggest_root(struct process_stats *stats)
{
    const struct row *rows = stats->tables.zones.rows.items;
    uint32_t longest = WHOLE_RUN, optimizer = WHOLE_RUN;
    for (uint32_t zone = 1; zone < stats->tables.zones.rows.count; zone++) {
        const char *name = stats_zone_name(stats, zone);
        if (rows[zone].durations.moments.sum > rows[longest].durations.moments.sum && text_ends_with(name, "#") &&
            !text_ends_with(name, "0x#"))
            longest = zone;
        if (!optimizer && rows[zone].durations.moments.count > 1 && zone_name_is_chosen(OPTIMIZER_STEP_PATTERN, name))
            optimizer = zone;
    }
    if (2 * rows[longest].durations.moments.sum > time_in_top_level_zones(&stats->tables.zones))
        report_note(stats->report,
                    text_format("For figures per frame, add --root '%s'.", stats_zone_name(stats, longest)));
    else if (optimizer)
        report_note(stats->report,
                    text_format("For figures per frame, add --frame '%s'.", stats_zone_name(stats, optimizer)));
}

static void add_notes(struct process_stats *stats)
{
    struct report *report = stats->report;
    const struct process *process = stats->process;
    char *who = process->rank < 0 ? text_copy(process->program) : text_format("rank %d", process->rank);
    if (stats->frame && stats->frames.begun < 2 && !stats->frame_is_adopted)
        report_note(report, text_format("ZPROF_FRAME makes no frames in %s: \"%s\" occurs %s.", who, stats->frame,
                                        stats->frames.begun ? "only once" : "nowhere"));
    else if (stats->root && !stats->frames.begun)
        report_note(report,
                    text_format("ZPROF_ROOT makes no frames in %s: no zone is named \"%s\".", who, stats->root));
    else if (stats->warmup && !stats->frames.begun)
        report_note(report, text_format("ZPROF_WARMUP leaves nothing out of %s, which has no frames: set ZPROF_ROOT or "
                                        "ZPROF_FRAME.",
                                        who));
    else if (stats->warmup && stats->frames.sums.total == stats->frames.sums.warmup && !stats->reset_ns)
        report_note(report,
                    text_format("Every frame of %s was warm-up (ZPROF_WARMUP is %" PRIu64 ").", who, stats->warmup));
    if (stats->reset_ns > stats->from_ns)
        report_note(report, text_format("The statistics of %s were reset, and cover what began after that.", who));
    if (!stats->root && !stats->frame && !stats->frames.begun)
        suggest_root(stats);
    if (stats->unlisted_threads)
        report_note(report, text_format("%" PRIu64 " threads of %s count in the figures but are not listed.",
                                        stats->unlisted_threads, who));
    if (process->damage)
        report_note(report, text_format("The recording of %s is damaged: %s.", who, process->damage));
    free(who);
}

/* It changes no figure of the processes that recorded. */
static void add_observed(struct process_stats *stats)
{
    const struct process *process = stats->process;
    struct report *report = stats->report;
    json_t *item = describe_process(process);
    json_object_set_new(item, "cpu", json_pack("s?", dictionary_fact(process->dictionary, FACT_RUN, RUN_CPU)));
    json_object_set_new(item, "duration_ns", json_count(process->end_ns - process->begin_ns));
    bool is_first = !json_array_size(report->observed);
    report->observed_begin_ns = is_first ? process->begin_ns : MIN(report->observed_begin_ns, process->begin_ns);
    report->observed_end_ns = MAX(report->observed_end_ns, process->end_ns);
    json_array_append_new(report->observed, item);
    stats->report_zones = memory_new(stats->tables.zones.rows.count * sizeof *stats->report_zones);
}

void processes_add(struct process_stats *stats)
{
    struct report *report = stats->report;
    const struct process *process = stats->process;
    if (process->is_only_observed) {
        add_observed(stats);
        return;
    }
    bool is_first = !json_array_size(report->processes);
    report->begin_ns = is_first ? process->begin_ns : MIN(report->begin_ns, process->begin_ns);
    report->end_ns = MAX(report->end_ns, process->end_ns);
    report->measured_ns += stats_measured_ns(stats);

    json_t *item = describe_figures(stats);
    add_frames(stats);
    add_threads(stats);
    add_standing(stats, NULL, stats->open_ranges);
    add_notes(stats);
    merge_tables(stats);
    devices_describe(stats);
    json_array_append_new(report->processes, item);
}
