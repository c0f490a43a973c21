#include "sinks/replay/bounds.h"

#include "sinks/replay/calls.h"
#include "sinks/replay/intervals.h"
#include "sinks/replay/settle.h"
#include "sinks/replay/threads.h"

#define ENOUGH_FRAMES 10000
#define SHORT_FRAME_NS INT64_C(20000)
#define LEAST_CLOSED_NS NS_PER_MS
#define UNSAMPLED_NS (250 * NS_PER_MS)

void bounds_pass_frame_edge(struct process_replay *replay, node_id node)
{
    struct replay_totals *totals = replay->totals;
    const struct interval *interval = intervals_open(totals);
    if (interval && (replay->frame.ends || !interval->frame))
        intervals_end(totals, replay->frame.ns, node, replay->frame.ends && replay->frame.is_measured);
    if (replay->frame.begins && !intervals_open(totals))
        intervals_begin(totals, replay->frame.begins, replay->frame.ns, node);
    replay->frame.ends = false;
    replay->frame.begins = 0;
    settle_make_room(replay->group);
}

/* Following frames this short would cost as much as the rest of the report. With no GPU and no other rank, the zones'
 * own figures say all that more of them would. */
static bool has_seen_enough(struct process_replay *replay, int64_t ns)
{
    const struct process_stats *stats = replay->follower.stats;
    if (likely(++replay->frames_seen % ENOUGH_FRAMES))
        return false;
    bool are_short = ns - replay->counted_from_ns < ENOUGH_FRAMES * SHORT_FRAME_NS;
    replay->counted_from_ns = ns;
    return are_short && replay->group->rank_count <= 1 && !stats->report->options.what_if_count && !stats->reset_ns &&
           !stats->warmup && strcmp(stats->process->gpu, GPU_NOT_USED) == 0 && !replay->last_launch;
}

static void stop_following(struct process_replay *replay, int64_t ns)
{
    struct process_stats *stats = replay->follower.stats;
    size_t kept = 0;
    array_each (follower, &stats->span_followers) {
        if (*follower != &replay->follower)
            stats->span_followers.items[kept++] = *follower;
    }
    stats->span_followers.count = kept;
    replay->until_ns = ns + 1;
    replay->totals->sums.is_partial = true;
}

void bounds_frame_begin(struct follower *follower, uint64_t number, int64_t ns)
{
    struct process_replay *replay = (struct process_replay *)follower;
    const struct interval *interval = intervals_open(replay->totals);
    if (is_outside(replay, ns) || (interval && interval->frame && !replay->frame.ends))
        return;
    replay->frame.begins = number;
    replay->frame.ns = ns;
    replay->cached = NULL;
}

void bounds_frame_end(struct follower *follower, uint64_t number, int64_t begin_ns, int64_t end_ns, bool is_measured)
{
    (void)begin_ns;
    struct process_replay *replay = (struct process_replay *)follower;
    const struct interval *interval = intervals_open(replay->totals);
    if (!interval || interval->frame != number || is_outside(replay, end_ns))
        return;
    replay->frame.ends = true;
    replay->frame.is_measured = is_measured;
    replay->frame.ns = end_ns;
    if (has_seen_enough(replay, end_ns))
        stop_following(replay, end_ns);
    if (!follower->stats->frame)
        bounds_pass_frame_edge(replay, replay->lead->call.level ? replay->lead->node
                                                                : threads_cut(replay, replay->lead, end_ns));
}

/* Without frames, the steady state ends with the last launch's work, or else when Python shuts down. */
void bounds_end_intervals(struct process_replay *replay, int64_t ns, bool goes_on)
{
    struct replay_totals *totals = replay->totals;
    struct host_thread *lead = replay->lead;
    if (!lead)
        return;
    /* A host that records nothing while the GPU finishes is not what takes that time. */
    ns = ns > replay->idle_from_ns || goes_on ? ns : lead->charged_ns;
    node_id end = lead->call.level ? lead->node : threads_cut(replay, lead, ns);
    if (replay->frame.ends)
        bounds_pass_frame_edge(replay, end);
    const struct interval *interval = intervals_open(totals);
    node_id last = replay->last_launch ? replay->last_launch : replay->exit;
    if (interval && !totals->sums.has_frames && !goes_on && graph_time(replay->graph, last) >= interval->begin_ns)
        intervals_end(totals, graph_time(replay->graph, last), last, true);
    else if (interval)
        intervals_end(totals, ns, end, !totals->sums.has_frames);
    totals->last_node = end;
}

static double length_of_end(const struct run_sums *sums, int fix)
{
    return sums->whole.ns[fix] - sums->phases[PHASE_STARTUP].length.ns[fix] - sums->phases[PHASE_STEADY].length.ns[fix];
}

/* A thread that runs ahead of its workers, and then waits for them at the end, has not really made its frames faster.
 */
static void take_back_head_start(struct run_sums *sums)
{
    struct replayed_times *steady = &sums->phases[PHASE_STEADY].length;
    for (int fix = FIX_NOTHING + 1; fix < REPLAYS; fix++) {
        double ns = MIN(length_of_end(sums, fix) - length_of_end(sums, FIX_NOTHING), times_saving(steady, fix));
        if (ns <= 0 || fix == FIX_LATE_RANK)
            continue;
        sums->frames.ns[fix] += ns * sums->frames.ns[FIX_NOTHING] / steady->ns[FIX_NOTHING];
        steady->ns[fix] += ns;
    }
}

/* The run's length is added last, since the other ranks may have a say in it. */
void bounds_settle(struct rank_group *group)
{
    settle_nodes(group, true);
    array_each (each, &group->ranks) {
        struct replay_totals *totals = *each;
        if (!graph_node(&group->graph, totals->last_node))
            continue;
        struct replayed_times end = *graph_replay(&group->graph, totals->last_node);
        if (graph_node(&group->graph, totals->latest_gpu))
            times_raise(&end, graph_replay(&group->graph, totals->latest_gpu));
        times_raise(&end, &totals->done);
        for (int fix = 0; fix < REPLAYS; fix++)
            totals->sums.whole.ns[fix] += end.ns[fix] - (double)(totals->from_ns - group->graph.origin_ns);
        if (totals->is_sampled && !totals->sums.gpu_operations)
            take_back_head_start(&totals->sums);
        totals->last_node = 0;
    }
}

void bounds_reset(struct sink *sink, int64_t ns)
{
    struct process_replay *replay = (struct process_replay *)sink;
    struct replay_totals *totals = replay->totals;
    if (replay->until_ns < replay->follower.stats->until_ns) { /* it had stopped */
        *array_push(&replay->follower.stats->span_followers) = &replay->follower;
        replay->until_ns = replay->follower.stats->until_ns;
    }
    bounds_end_intervals(replay, ns, true);
    settle_nodes(replay->group, true);
    totals_clear(totals);
    totals->from_ns = replay->from_ns = MAX(replay->from_ns, ns);
    replay->follower.lacks_history = false;
    if (!replay->has_begun)
        return;
    totals->done = *graph_replay(replay->graph, totals->last_node);
    intervals_begin(totals, 0, ns, totals->last_node);
}

static int64_t last_activity_ns(const struct process_replay *replay)
{
    int64_t ns = MAX(replay->from_ns, replay->idle_from_ns);
    struct host_thread *const *thread;
    map_each (thread, &replay->threads)
        ns = MAX(ns, (*thread)->charged_ns);
    return MAX(ns, replay->sampled_ns);
}

/* The graph starts afresh, as it does after a checkpoint. */
static void skip_to(struct process_replay *replay, int64_t last_ns, int64_t ns)
{
    bounds_end_intervals(replay, last_ns, true);
    if (replay->lead)
        bounds_settle(replay->group);
    threads_free(replay);
    calls_free(replay);
    map_free(&replay->open_ranges);
    *array_at(&replay->graph->gains, replay->totals->index) = (struct gain){0};
    replay->lead = replay->cached = NULL;
    replay->has_met |= replay->has_begun;
    replay->has_begun = false;
    replay->exit = replay->pause.begin = replay->totals->latest_gpu = replay->totals->latest_host =
        replay->collectives_under_way = 0;
    replay->totals->from_ns = replay->from_ns = ns;
}

/* A recording holds only the total time for which its window was closed. That time shows as silences in which nothing
 * is open, since the window's edges cut every zone. */
void bounds_skip_uncaptured(struct process_replay *replay, int64_t ns, bool is_sample)
{
    const struct host_thread *lead = replay->lead;
    int64_t least_ns = is_sample ? UNSAMPLED_NS : LEAST_CLOSED_NS;
    if ((!is_sample && replay->closed_ns < least_ns) || ns - replay->sampled_ns < least_ns ||
        (lead && (ns - lead->charged_ns < least_ns || lead->zone != WHOLE_RUN || lead->call.level)))
        return;
    int64_t last_ns = last_activity_ns(replay);
    if (ns - last_ns < least_ns || (!is_sample && replay->has_begun && (ns - last_ns) / 2 > replay->closed_ns))
        return;
    replay->closed_ns -= replay->has_begun ? 0 : ns - last_ns;
    skip_to(replay, last_ns, ns);
}

int64_t bounds_captured_end(const struct process_replay *replay, int64_t end_ns)
{
    struct recording *recording = replay->follower.stats->recording;
    if (recording->window_closed_tick)
        end_ns = MIN(end_ns, timebase_ns(&recording->timebase, recording->window_closed_tick));
    int64_t last_ns = last_activity_ns(replay);
    return MIN(replay->sampled_ns && end_ns - last_ns > UNSAMPLED_NS ? last_ns : end_ns, replay->until_ns);
}
