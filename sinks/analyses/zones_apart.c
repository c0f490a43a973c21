/* Each thread's and each process's own zones, for `--by`. */
#include "core/read/describe.h"
#include "sinks/report/analysis.h"

#define PAIRS_MAX 200000
#define WHOLE_PROCESS 0 /* in place of a tid */

struct zone_sums {
    uint64_t calls, total_ns, self_ns, gpu_ns;
};

struct zones_apart {
    struct follower follower;
    struct map sums; /* by tid and row */
    bool is_full;
};

static void add_for(struct zones_apart *apart, uint32_t tid, uint32_t zone, struct zone_sums more)
{
    uint64_t key = key_of_pair(tid, zone);
    struct zone_sums *sums =
        apart->sums.count < PAIRS_MAX ? map_add(&apart->sums, key, sizeof more) : map_find(&apart->sums, key);
    apart->is_full |= !sums;
    if (sums)
        *sums = (struct zone_sums){sums->calls + more.calls, sums->total_ns + more.total_ns,
                                   sums->self_ns + more.self_ns, sums->gpu_ns + more.gpu_ns};
}

/* A range, and a zone that is credited with another thread's work, belong to no one thread: `tid` is then 0. */
static void add(struct zones_apart *apart, uint32_t tid, uint32_t zone, struct zone_sums more)
{
    const struct report_options *options = &apart->follower.stats->report->options;
    if (options->by_process)
        add_for(apart, WHOLE_PROCESS, zone, more);
    if (options->by_thread && tid)
        add_for(apart, tid, zone, more);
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
    extra_zones_each(extra, stats, notes) add_gpu_time(apart, 0, extra->zone, event->end_ns - event->begin_ns);
}

static void forget(struct sink *sink)
{
    map_free(&((struct zones_apart *)sink)->sums);
}

static void reset(struct sink *sink, int64_t ns)
{
    (void)ns;
    forget(sink);
}

/* Gives the item an empty list of zones, under its tid in `lists`. */
static void start_list(struct map *lists, uint32_t tid, json_t *item)
{
    json_t **list = map_add(lists, tid, sizeof(json_t *));
    if (*list)
        return; /* a tid that came again has its figures under the first */
    *list = json_array();
    json_object_set_new(item, "zones", *list);
}

static void process_end(struct sink *sink, const struct process *process)
{
    struct zones_apart *apart = (struct zones_apart *)sink;
    const struct process_stats *stats = apart->follower.stats;
    struct report *report = stats->report;
    struct map lists = {0};
    if (report->options.by_process)
        start_list(&lists, WHOLE_PROCESS, json_array_get(report->processes, json_array_size(report->processes) - 1));
    for (size_t index = 0; report->options.by_thread && index < stats->threads.count; index++)
        start_list(&lists, stats->threads.items[index].tid,
                   json_array_get(report->threads, json_array_size(report->threads) - stats->threads.count + index));

    const struct zone_sums *sums;
    map_each (sums, &apart->sums) {
        json_t **list = map_find(&lists, map_key_of(sums) >> 32);
        if (list)
            json_array_append_new(*list,
                                  json_pack("{so so so so so}", "path",
                                            json_zone_path(report, stats->report_zones[(uint32_t)map_key_of(sums)]),
                                            "calls", json_count(sums->calls), "total_ns", json_count(sums->total_ns),
                                            "self_ns", json_count(sums->self_ns), "gpu_ns",
                                            json_measured(report->has_gpu_data, sums->gpu_ns)));
    }
    json_t **list;
    map_each (list, &lists)
        json_sort_by(*list, "total_ns");
    map_free(&lists);
    if (process->retired_until_ns > stats->from_ns)
        report_note(report, text_copy("The figures by thread or rank leave out the part of the run that is retired."));
    if (apart->is_full)
        report_note(report, text_format("The figures by thread or rank stop at %d rows of a process.", PAIRS_MAX));
}

static struct follower *follow(const struct process_stats *stats)
{
    const struct report_options *options = &stats->report->options;
    if (stats->process->is_only_observed || !(options->by_thread || options->by_process))
        return NULL;
    struct zones_apart *apart = memory_new(sizeof *apart);
    apart->follower.sink = (struct sink){
        .close = forget, .span_end = span_end, .gpu_work = gpu_work, .reset = reset, .process_end = process_end};
    return &apart->follower;
}

REPORT_ANALYSIS(.stage = 2, .follow = follow);
