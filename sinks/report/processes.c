/* What the report says of each process on its own: its figures, its threads, its health and where it stood. */
#include "sinks/report/tally.h"

#include "core/control.h"
#include "core/files.h"
#include "core/text.h"
#include "sinks/describe.h"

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

void processes_note_open_span(struct tally *tally, const struct span *span)
{
    static const char *const kinds[] = {[SPAN_ZONE] = "zone", [SPAN_CALL] = "call", [SPAN_RANGE] = "range"};
    const struct process *process = tally->process;
    bool is_range = span->kind == SPAN_RANGE;
    if (process->ending == ENDING_EXITED || (is_range && json_array_size(tally->open_ranges) >= OPEN_RANGES_LISTED))
        return;
    json_t *item = json_pack("{ss ss so}", "name", dictionary_text(process->dictionary, span->label.text), "kind",
                             kinds[span->kind], "age_ns", json_count(span->end_ns - span->begin_ns));
    if (is_range)
        json_array_append_new(tally->open_ranges, item); /* the oldest comes first */
    else
        json_array_insert_new(tally->open_spans, 0, item); /* the innermost comes first */
}

/* `thread` is NULL for ranges. Empties `open`. */
static void add_standing(struct tally *tally, const struct thread_view *thread, json_t *open)
{
    struct report *report = tally->report;
    if (!json_array_size(open))
        return;
    json_array_append_new(report->stood, json_pack("{sI so ss? so}", "pid", (json_int_t)tally->process->pid, "tid",
                                                   json_measured(thread, thread ? thread->tid : 0), "thread",
                                                   thread ? thread->name : NULL, "open", json_copy(open)));
    json_array_clear(open);
}

void processes_thread_end(struct sink *sink, const struct thread_view *thread)
{
    struct tally *tally = tally_of(sink);
    add_standing(tally, thread, tally->open_spans);
    tally->wait_ticks += thread->health.wait_ticks;
    if (thread->tid == CONTROL_TID)
        return;

    struct thread_row *row = tally->threads.count < THREADS_MAX ? array_push(&tally->threads) : NULL;
    if (!row) { /* the busiest keep their places */
        tally->unlisted_threads++;
        row = tally->threads.items;
        array_each (other, &tally->threads)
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

static void add_threads(struct tally *tally)
{
    struct report *report = tally->report;
    const struct process *process = tally->process;
    array_each (thread, &tally->threads) {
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

static json_t *estimate_overhead(const struct tally *tally)
{
    const char *cost = dictionary_fact(tally->process->dictionary, FACT_RUN, RUN_CLOCK_COST);
    if (!cost)
        return json_null();
    double ticks = 2 * (double)strtoull(cost, NULL, 10) / CLOCK_COST_READS * (double)tally->process->emitted;
    return json_count(ns_of_ticks(tally->process, ticks + (double)tally->wait_ticks));
}

static uint64_t time_in_top_level_zones(const struct table *zones)
{
    uint64_t ns = 0;
    array_each (row, &zones->rows)
        ns += row->depth == 1 && !row->sums.ranges ? row->durations.moments.sum + row->sums.partial_ns : 0;
    return ns;
}

static json_t *describe_figures(struct tally *tally)
{
    struct report *report = tally->report;
    const struct process *process = tally->process;
    const struct row *whole = &tally->totals.zones.rows.items[WHOLE_RUN];
    const struct histogram *frames = &whole->durations;
    uint64_t count = frames->moments.count;
    bool gpu = has_gpu_data(process) || whole->series[METRIC_GPU_NS];
    bool calls = gpu || tally->totals.api.rows.count > 1;
    report->has_gpu_data |= gpu;
    report->sees_cuda_calls |= calls;

    json_t *item = describe_process(process);
    json_object_update_new(
        item, json_pack("{ss? so so so so so so so so}", "cpu", dictionary_fact(process->dictionary, FACT_RUN, RUN_CPU),
                        "duration_ns", json_count(process->end_ns - process->begin_ns), "zone_ns",
                        json_count(time_in_top_level_zones(&tally->totals.zones)), "frames_total",
                        json_count(tally->frames.sums.total), "warmup_frames", json_count(tally->frames.sums.warmup),
                        "frames", json_count(count), "frame_mean_ns",
                        json_measured(count, count ? (frames->moments.sum + count / 2) / count : 0), "frame_p50_ns",
                        json_measured(count, histogram_percentile(frames, 50)), "frame_p95_ns",
                        json_measured(count, histogram_percentile(frames, 95))));
    json_set_cuda_totals(item, whole, gpu, calls);
    json_object_set_new(item, "gpu_busy_ns", json_measured(gpu, tally->idleness.busy_ns));
    json_object_set_new(item, "gpu_idle_ns", json_measured(gpu, tally->idleness.idle_ns));
    json_object_set_new(item, "overhead_ns", estimate_overhead(tally));
    return item;
}

static void add_frames(struct tally *tally)
{
    struct report *report = tally->report;
    const struct frame_sums *own = &tally->frames.sums;
    struct frame_sums *all = &report->frame_sums;
    all->total += own->total;
    all->warmup += own->warmup;
    report->framed_ns += (uint64_t)own->last_ns - own->first_ns;
    for (int place = 0; place < SLOWEST_FRAMES; place++)
        frames_rank_slow(all->slowest, own->slowest[place]);

    bool has_frames = tally->frames.begun > (tally->frame ? 1 : 0);
    if (has_frames && !report->frame_source) {
        report->frame_source = tally->frame ? "frame" : "root";
        report->frame_name = json_string(tally->frame ? tally->frame
                                                      : row_names_text(&tally->row_names, tally->process->dictionary,
                                                                       MIN(tally->frames.root_name, NAME_TABLE_FULL)));
    }
}

static void suggest_root(struct tally *tally)
{
    const struct row *rows = tally->totals.zones.rows.items;
    uint32_t longest = WHOLE_RUN;
    for (uint32_t zone = 1; zone < tally->totals.zones.rows.count; zone++) {
        const char *name = tally_zone_name(tally, zone);
        if (rows[zone].durations.moments.sum > rows[longest].durations.moments.sum && text_ends_with(name, "#") &&
            !text_ends_with(name, "0x#"))
            longest = zone;
    }
    if (2 * rows[longest].durations.moments.sum > time_in_top_level_zones(&tally->totals.zones))
        report_note(tally->report,
                    text_format("For figures per frame, add --root '%s'.", tally_zone_name(tally, longest)));
}

static void add_notes(struct tally *tally)
{
    struct report *report = tally->report;
    const struct process *process = tally->process;
    char *who = process->rank < 0 ? text_copy(process->program) : text_format("rank %d", process->rank);
    if (tally->frame && tally->frames.begun < 2 && !tally->frame_is_adopted)
        report_note(report, text_format("ZPROF_FRAME makes no frames in %s: \"%s\" occurs %s.", who, tally->frame,
                                        tally->frames.begun ? "only once" : "nowhere"));
    else if (tally->root && !tally->frames.begun)
        report_note(report,
                    text_format("ZPROF_ROOT makes no frames in %s: no zone is named \"%s\".", who, tally->root));
    else if (tally->warmup && !tally->frames.begun)
        report_note(report, text_format("ZPROF_WARMUP leaves nothing out of %s, which has no frames: set ZPROF_ROOT or "
                                        "ZPROF_FRAME.",
                                        who));
    else if (tally->warmup && tally->frames.sums.total == tally->frames.sums.warmup && !tally->reset_ns)
        report_note(report,
                    text_format("Every frame of %s was warm-up (ZPROF_WARMUP is %" PRIu64 ").", who, tally->warmup));
    if (tally->reset_ns > tally->from_ns)
        report_note(report, text_format("The statistics of %s were reset, and cover what began after that.", who));
    if (!tally->root && !tally->frame && !tally->frames.begun)
        suggest_root(tally);
    if (tally->unlisted_threads)
        report_note(report, text_format("%" PRIu64 " threads of %s count in the figures but are not listed.",
                                        tally->unlisted_threads, who));
    if (process->damage)
        report_note(report, text_format("The recording of %s is damaged: %s.", who, process->damage));
    free(who);
}

/* It changes no figure of the processes that recorded. */
static void add_observed(struct tally *tally)
{
    const struct process *process = tally->process;
    struct report *report = tally->report;
    json_t *item = describe_process(process);
    json_object_set_new(item, "cpu", json_pack("s?", dictionary_fact(process->dictionary, FACT_RUN, RUN_CPU)));
    json_object_set_new(item, "duration_ns", json_count(process->end_ns - process->begin_ns));
    bool is_first = !json_array_size(report->observed);
    report->observed_begin_ns = is_first ? process->begin_ns : MIN(report->observed_begin_ns, process->begin_ns);
    report->observed_end_ns = MAX(report->observed_end_ns, process->end_ns);
    json_array_append_new(report->observed, item);
    tally->report_zones = memory_new(tally->totals.zones.rows.count * sizeof *tally->report_zones);
}

void processes_add(struct tally *tally)
{
    struct report *report = tally->report;
    const struct process *process = tally->process;
    if (process->is_only_observed) {
        add_observed(tally);
        return;
    }
    bool is_first = !json_array_size(report->processes);
    report->begin_ns = is_first ? process->begin_ns : MIN(report->begin_ns, process->begin_ns);
    report->end_ns = MAX(report->end_ns, process->end_ns);
    report->measured_ns += tally_measured_ns(tally);

    json_t *item = describe_figures(tally);
    add_frames(tally);
    add_threads(tally);
    add_standing(tally, NULL, tally->open_ranges);
    add_notes(tally);
    merge_totals(tally);
    devices_describe(tally);
    json_array_append_new(report->processes, item);
}
