/* What the report says of each process on its own: its figures, its threads, its health and where it stood. */
#include "sinks/report/process_stats.h"

#include "core/control.h"
#include "core/files.h"
#include "core/read/describe.h"
#include "core/samples.h"
#include "core/settings.h"
#include "core/text.h"
#include "core/zone_names.h"
#include "sinks/tables/rows_json.h"

#include <inttypes.h>
#include <sys/wait.h>

#define OPEN_RANGES_LISTED 100

void report_note(struct report *report, char *text)
{
    text_list *notes = &report->data->run.notes;
    bool is_new = true;
    list_each (note, notes)
        is_new &= strcmp(note, text) != 0;
    if (is_new)
        list_add(report->arena, notes, arena_text(report->arena, text));
    free(text);
}

void processes_note_open_span(struct process_stats *stats, const struct span *span)
{
    static const char kinds[][8] = {[SPAN_ZONE] = "zone", [SPAN_CALL] = "call", [SPAN_RANGE] = "range"};
    const struct process *process = stats->process;
    struct arena *arena = stats->report->arena;
    bool is_range = span->kind == SPAN_RANGE;
    struct report_open_spans **list = is_range ? &stats->open_ranges : &stats->open_spans;
    if (process->ending == ENDING_EXITED || (is_range && *list && (*list)->open.count >= OPEN_RANGES_LISTED))
        return;
    *list = *list ?: row_new(arena, report_open_spans);
    struct report_open_span *row = list_add_new(arena, &(*list)->open, report_open_span);
    row->name = arena_text(arena, dictionary_text(process->dictionary, span->label.text));
    row->kind = kinds[span->kind];
    row->age_ns = (double)(span->end_ns - span->begin_ns);
    if (!is_range) /* spans end from the inside, and ranges from the oldest */
        list_move(&(*list)->open, (*list)->open.count - 1, 0);
}

/* `thread` is NULL for ranges. Takes `open`. */
static void add_last_seen(struct process_stats *stats, const struct thread_view *thread,
                          struct report_open_spans **open)
{
    struct report *report = stats->report;
    if (!*open)
        return;
    (*open)->pid = stats->process->pid;
    (*open)->tid = thread ? (double)thread->tid : NAN;
    (*open)->thread = thread ? arena_take(report->arena, text_copy_valid(thread->name)) : no_text;
    list_add(report->arena, &report->data->stood, *open);
    *open = NULL;
}

void processes_thread_end(struct sink *sink, const struct thread_view *thread)
{
    struct process_stats *stats = stats_of(sink);
    add_last_seen(stats, thread, &stats->open_spans);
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

static double ns_of_ticks(const struct process *process, double ticks)
{
    return floor(fmin(fmax(ticks * process->ns_per_tick, 0), (double)TIME_LIMIT_NS));
}

static void add_threads(struct process_stats *stats)
{
    struct report *report = stats->report;
    array_each (thread, &stats->threads) {
        const struct stream_health *health = &thread->health;
        struct report_thread *row = list_add_new(report->arena, &report->data->threads, report_thread);
        row->pid = stats->process->pid;
        row->tid = thread->tid;
        row->name = arena_take(report->arena, text_copy_valid(thread->name));
        row->events = (double)thread->events;
        row->dropped = (double)health->dropped;
        row->unmatched_ends = (double)health->unmatched_ends;
        row->ring_high_water = health->ring_blocks ? (double)health->ring_high_water / health->ring_blocks : NAN;
        row->waits = (double)health->waits;
        row->wait_ns = ns_of_ticks(stats->process, (double)health->wait_ticks);
    }
}

static double estimate_overhead(const struct process_stats *stats)
{
    const char *cost = dictionary_fact(stats->process->dictionary, FACT_RUN, RUN_CLOCK_COST);
    if (!cost)
        return NAN;
    double ticks = 2 * (double)strtoull(cost, NULL, 10) / CLOCK_COST_READS * (double)stats->process->emitted;
    return ns_of_ticks(stats->process, ticks + (double)stats->wait_ticks);
}

static uint64_t time_in_top_level_zones(const struct row_table *zones)
{
    uint64_t ns = 0;
    array_each (row, &zones->rows)
        ns += row->depth == 1 && !row->sums.ranges ? row->durations.moments.sum + row->sums.partial_ns : 0;
    return ns;
}

/* A trace says the same of a process, so that is where its description is made. */
static void identify(struct arena *arena, const struct process *process, struct report_identity *row)
{
    json_t *description = describe_process(process);
    row_read_json(arena, report_identity_type(), row, description);
    json_decref(description);
    row->cpu = arena_text(arena, dictionary_fact(process->dictionary, FACT_RUN, RUN_CPU));
    row->duration_ns = (double)(process->end_ns - process->begin_ns);
    row->signal = measured(process->status >= 0 && WIFSIGNALED(process->status), WTERMSIG(process->status));
    row->exit_status = measured(process->status >= 0 && WIFEXITED(process->status), WEXITSTATUS(process->status));
    row->end_ns = process->end_ns;
    row->is_program = process->companion && dictionary_fact(process->companion, FACT_SAMPLING, SAMPLING_USAGE);
    row->observer_died = process->observer_died;
}

static struct report_process *describe_figures(struct process_stats *stats)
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

    struct report_process *row = row_new(report->arena, report_process);
    identify(report->arena, process, &row->own);
    row->zone_ns = (double)time_in_top_level_zones(&stats->tables.zones);
    row->frames_total = (double)stats->frames.sums.total;
    row->warmup_frames = (double)stats->frames.sums.warmup;
    row->frames = (double)count;
    row->frame_mean_ns = measured(count, round(histogram_mean(frames)));
    row->frame_p50_ns = measured(count, (double)histogram_percentile(frames, 50));
    row->frame_p95_ns = measured(count, (double)histogram_percentile(frames, 95));
    row->cuda = report_cuda_totals(whole, gpu, calls);
    row->gpu_busy_ns = measured(gpu, (double)stats->idleness.busy_ns);
    row->gpu_idle_ns = measured(gpu, (double)stats->idleness.idle_ns);
    row->overhead_ns = estimate_overhead(stats);
    row->gpu_gap = arena_text(report->arena, dictionary_fact(process->dictionary, FACT_RUN, RUN_GPU_GAP));
    return row;
}

static void add_frames(struct process_stats *stats)
{
    struct report *report = stats->report;
    const struct frame_sums *own = &stats->frames.sums;
    struct frame_sums *all = &report->frame_sums;
    all->total += own->total;
    all->warmup += own->warmup;
    report->framed_ns += (uint64_t)own->last_ns - own->first_ns;
    report_slow_frame_list *slowest = &report->data->frames.slowest;
    for (const struct slow_frame *frame = own->slowest; frame < own->slowest + SLOWEST_FRAMES && frame->duration_ns;
         frame++)
        *list_add_new(report->arena, slowest, report_slow_frame) = (struct report_slow_frame){
            true,
            (double)frame->number,
            (double)frame->pid,
            measured(!stats->process->is_only_observed, (double)report->data->processes.count),
            (double)frame->begin_ns,
            (double)frame->duration_ns};
    list_sort(slowest, duration_ns);
    slowest->count = MIN(slowest->count, SLOWEST_FRAMES);

    bool has_frames = stats->frames.begun > (stats->frame ? 1 : 0);
    if (has_frames && !report->frame_source) {
        const char *loop = sampled_frames_loop_name(stats);
        report->frame_source = loop ? FRAMES_FOUND : stats->frame ? "frame" : "root";
        report->data->frames.name =
            arena_text(report->arena, loop ?: stats->frame
                                          ?: row_names_text(&stats->row_names, stats->process->dictionary,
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

/* But for its frames, it changes no figure of the processes that recorded. */
static void add_observed(struct process_stats *stats)
{
    const struct process *process = stats->process;
    struct report *report = stats->report;
    bool is_first = !report->data->observed.count;
    report->observed_begin_ns = is_first ? process->begin_ns : MIN(report->observed_begin_ns, process->begin_ns);
    report->observed_end_ns = MAX(report->observed_end_ns, process->end_ns);
    identify(report->arena, process, list_add_new(report->arena, &report->data->observed, report_identity));
    if (stats->frames.begun) {
        add_frames(stats);
        merge_tables(stats);
        return;
    }
    stats->report_zones = memory_new(stats->tables.zones.rows.count * sizeof *stats->report_zones);
    if (stats->frame && !report->unmatched_frame)
        report->unmatched_frame = arena_text(report->arena, stats->frame);
}

static unsigned unused_auto_of(struct dictionary *dictionary)
{
    const char *sources = dictionary ? dictionary_fact(dictionary, FACT_RUN, RUN_AUTO_UNUSED) : NULL;
    int64_t bits;
    return sources && setting_parse(SETTING_AUTO, sources, &bits) ? bits : 0;
}

static void add_usage(struct report_usage *usage, const struct process *process)
{
    char *text = process->companion ? (char *)dictionary_fact(process->companion, FACT_SAMPLING, SAMPLING_USAGE) : NULL;
    if (!text)
        return;
    usage->exists = true;
    usage->cpu_ns = amount(usage->cpu_ns) + fmax((double)strtoll(text, &text, 10), 0);
    usage->peak_bytes = fmax(amount(usage->peak_bytes), (double)strtoll(text, NULL, 10));
}

void processes_add(struct process_stats *stats)
{
    struct report *report = stats->report;
    const struct process *process = stats->process;
    report->unused_auto |= unused_auto_of(process->dictionary) | unused_auto_of(process->companion);
    if (!report->options.from_ns && !report->options.until_ns)
        add_usage(&report->data->run.usage, process);
    stats->first_device = report->data->devices.count;
    if (process->is_only_observed) {
        add_observed(stats);
        return;
    }
    bool is_first = !report->data->processes.count;
    report->begin_ns = is_first ? process->begin_ns : MIN(report->begin_ns, process->begin_ns);
    report->end_ns = MAX(report->end_ns, process->end_ns);
    report->measured_ns += stats_measured_ns(stats);

    struct report_process *row = describe_figures(stats);
    add_frames(stats);
    add_threads(stats);
    add_last_seen(stats, NULL, &stats->open_ranges);
    add_notes(stats);
    merge_tables(stats);
    devices_describe(stats);
    list_add(report->arena, &report->data->processes, row);
}
