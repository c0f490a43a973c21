/* Each thread's and each process's own zones, for `--by`. */
#include "sinks/report/analysis.h"

#define PAIRS_MAX 200000
#define WHOLE_PROCESS 0 /* in place of a tid */

#define ZONE_SUMS(C) C(COUNT, calls) C(COUNT, total_ns) C(COUNT, self_ns) C(COUNT, gpu_ns)
SUMS(zone_sums, ZONE_SUMS)

struct zones_apart {
    struct follower follower;
    struct sum_table sums; /* by tid and row */
};

/* A range, and a zone that is credited with another thread's work, belong to no one thread: `tid` is then 0. */
static void add(struct zones_apart *apart, uint32_t tid, uint32_t zone, struct zone_sums more)
{
    const struct report_options *options = &apart->follower.stats->report->options;
    if (options->by_process)
        sums_add(zone_sums_type(), sum_table_at(&apart->sums, key_of_pair(WHOLE_PROCESS, zone)), &more);
    if (options->by_thread && tid)
        sums_add(zone_sums_type(), sum_table_at(&apart->sums, key_of_pair(tid, zone)), &more);
}

static void span_end(struct sink *sink, const struct thread_view *thread, struct span *span, struct span *parent)
{
    (void)parent;
    struct zones_apart *apart = (struct zones_apart *)sink;
    const struct process_stats *stats = apart->follower.stats;
    const struct span_notes *notes = notes_of(span);
    if (span->kind == SPAN_CALL || span->flags & (SPAN_CLIPPED | SPAN_UNFINISHED) || notes->flags & NOTE_TRANSPARENT ||
        is_left_out(stats, notes, span->begin_ns) || span->end_ns > stats->until_ns)
        return;
    int64_t ns = span->end_ns - span->begin_ns;
    add(apart, thread ? thread->tid : 0, zone_of(stats, notes),
        (struct zone_sums){1, ns, MAX(ns - notes->inner_ns, 0), 0});
}

static void add_gpu_time(struct zones_apart *apart, uint32_t tid, uint32_t zone, uint64_t ns)
{
    for (; zone != WHOLE_RUN; zone = apart->follower.stats->tables.zones.rows.items[zone].parent)
        add(apart, tid, zone, (struct zone_sums){.gpu_ns = ns});
}

static void gpu_work(struct sink *sink, const struct gpu_event *event)
{
    struct zones_apart *apart = (struct zones_apart *)sink;
    const struct process_stats *stats = apart->follower.stats;
    const struct span_notes *notes = event->launch ? (const struct span_notes *)&event->launch->notes : NULL;
    if (!notes || is_left_out(stats, notes, event->launch->begin_ns))
        return;
    add_gpu_time(apart, event->launch->tid, zone_of(stats, notes), event->end_ns - event->begin_ns);
    extra_zones_each (extra, stats, notes)
        add_gpu_time(apart, 0, extra->zone, event->end_ns - event->begin_ns);
}

/* A tid that came again has its figures under the first. */
static void start_list(struct arena *arena, struct map *lists, uint32_t tid, report_own_zone_list *zones)
{
    report_own_zone_list **list = map_add(lists, tid, sizeof(void *));
    if (!*list) {
        *list = zones;
        list_begin(arena, *list);
    }
}

static void process_end(struct sink *sink, const struct process *process)
{
    struct zones_apart *apart = (struct zones_apart *)sink;
    const struct process_stats *stats = apart->follower.stats;
    struct report *report = stats->report;
    struct report_data *data = report->data;
    struct map lists = {0};
    if (report->options.by_process)
        start_list(data->arena, &lists, WHOLE_PROCESS, &report_latest_process(report)->zones);
    for (size_t index = 0; report->options.by_thread && index < stats->threads.count; index++)
        start_list(data->arena, &lists, stats->threads.items[index].tid,
                   &data->threads.items[data->threads.count - stats->threads.count + index]->zones);

    const struct zone_sums *sums;
    report_own_zone_list **list;
    sum_table_each (sums, &apart->sums) {
        if ((list = map_find(&lists, map_key_of(sums) >> 32)))
            *list_add_new(data->arena, *list, report_own_zone) =
                (struct report_own_zone){true,
                                         report_zone_path(report, stats->report_zones[(uint32_t)map_key_of(sums)]),
                                         (double)sums->calls,
                                         (double)sums->total_ns,
                                         (double)sums->self_ns,
                                         measured(report->has_gpu_data, (double)sums->gpu_ns)};
    }
    map_each (list, &lists)
        list_sort(*list, total_ns);
    map_free(&lists);
    if (process->retired_until_ns > stats->from_ns)
        report_note(report, text_copy("The figures by thread or rank leave out the part of the run that is retired."));
    if (sum_table_has_folded(&apart->sums))
        report_note(report, text_format("The figures by thread or rank stop at %d rows of a process.", PAIRS_MAX));
}

static struct follower *follow(const struct process_stats *stats)
{
    const struct report_options *options = &stats->report->options;
    if (stats->process->is_only_observed || !(options->by_thread || options->by_process))
        return NULL;
    struct zones_apart *apart = memory_new(sizeof *apart);
    apart->follower.sink = (struct sink){.span_end = span_end, .gpu_work = gpu_work, .process_end = process_end};
    follower_add_table(&apart->follower, &apart->sums,
                       (struct sum_table){zone_sums_type(), {KEY_NUMBER, KEY_ZONE}, .limit = PAIRS_MAX});
    return &apart->follower;
}

REPORT_ANALYSIS(.stage = 2, .follow = follow);
