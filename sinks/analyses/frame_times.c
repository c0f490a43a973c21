/* How frame times went over the run, in a bounded number of points. */
#include "sinks/report/analysis.h"

#define POINTS_MAX 512

struct point {
    uint64_t frames, total_ns, max_ns;
};

struct frame_times {
    struct follower follower;
    uint64_t first;
    uint32_t halvings; /* a point holds two to the power of this many frames */
    ARRAY(struct point) points;
};

static void halve(struct frame_times *times)
{
    struct point *points = times->points.items;
    for (size_t index = 0; index < times->points.count; index++) {
        struct point from = points[index], *into = &points[index / 2];
        points[index] = (struct point){0};
        *into =
            (struct point){into->frames + from.frames, into->total_ns + from.total_ns, MAX(into->max_ns, from.max_ns)};
    }
    times->points.count = (times->points.count + 1) / 2;
    times->halvings++;
}

static void frame_end(struct follower *follower, uint64_t number, int64_t begin_ns, int64_t end_ns, bool is_measured)
{
    struct frame_times *times = (struct frame_times *)follower;
    if (!is_measured)
        return;
    times->first = times->first ? times->first : number;
    uint64_t place = number - MIN(number, times->first), ns = end_ns - begin_ns;
    while (place >> times->halvings >= POINTS_MAX)
        halve(times);
    struct point *point = array_at(&times->points, place >> times->halvings);
    *point = (struct point){point->frames + 1, point->total_ns + ns, MAX(point->max_ns, ns)};
}

static void forget(struct sink *sink)
{
    struct frame_times *times = (struct frame_times *)sink;
    array_free(&times->points);
    times->first = times->halvings = 0;
}

static void reset(struct sink *sink, int64_t ns)
{
    (void)ns;
    forget(sink);
}

static void archive(struct sink *sink, struct archive *archive)
{
    struct frame_times *times = (struct frame_times *)sink;
    archive_value(archive, times->first);
    archive_value(archive, times->halvings);
    archive_array(archive, &times->points);
    archive->failed |= times->halvings > 55;
}

static void process_end(struct sink *sink, const struct process *process)
{
    (void)process;
    struct frame_times *times = (struct frame_times *)sink;
    struct report *report = times->follower.stats->report;
    struct report_frame_times *row = &report_latest_process(report)->frame_times;
    size_t count = times->points.count;
    if (!count)
        return;
    *row = (struct report_frame_times){true,
                                       (double)times->first,
                                       (double)(UINT64_C(1) << times->halvings),
                                       {arena_allocate(report->arena, count * sizeof(double)), count, count},
                                       {arena_allocate(report->arena, count * sizeof(double)), count, count}};
    for (size_t index = 0; index < count; index++) {
        const struct point *point = &times->points.items[index];
        row->mean_ns.items[index] = point->frames ? floor((double)point->total_ns / (double)point->frames) : NAN;
        row->max_ns.items[index] = measured(point->frames, (double)point->max_ns);
    }
}

static struct follower *follow(const struct process_stats *stats)
{
    if (stats->process->is_only_observed)
        return NULL;
    struct frame_times *times = memory_new(sizeof *times);
    times->follower = (struct follower){
        {.close = forget, .reset = reset, .archive = archive, .process_end = process_end}, .frame_end = frame_end};
    return &times->follower;
}

REPORT_ANALYSIS(.stage = 1, .tag = "ftim", .version = 1, .follow = follow);
