#include "sinks/replay/bounds.h"

#include "sinks/replay/calls.h"
#include "sinks/replay/laps.h"
#include "sinks/replay/threads.h"

#define ENOUGH_FRAMES 10000
#define SHORT_FRAME_NS INT64_C(20000)
#define LEAST_CLOSED_NS NS_PER_MS
#define UNSAMPLED_NS (250 * NS_PER_MS)

void bounds_pass_frame_edge(struct actor *actor, node_id node)
{
    struct account *account = actor->account;
    const struct lap *lap = laps_open(account);
    if (lap && (actor->frame.ends || !lap->frame))
        laps_end(account, actor->frame.ns, node, actor->frame.ends && actor->frame.is_measured);
    if (actor->frame.begins && !laps_open(account))
        laps_begin(account, actor->frame.begins, actor->frame.ns, node);
    actor->frame.ends = false;
    actor->frame.begins = 0;
    cast_make_room(actor->cast);
}

/* Following frames this short would cost as much as the rest of the report. With no GPU and no other rank, the zones'
 * own figures say all that more of them would. */
static bool has_seen_enough(struct actor *actor, int64_t ns)
{
    const struct process_stats *stats = actor->follower.stats;
    if (likely(++actor->frames_seen % ENOUGH_FRAMES))
        return false;
    bool are_short = ns - actor->counted_from_ns < ENOUGH_FRAMES * SHORT_FRAME_NS;
    actor->counted_from_ns = ns;
    return are_short && actor->cast->accounts.count == 1 && !stats->report->options.what_if_count && !stats->reset_ns &&
           !stats->warmup && strcmp(stats->process->gpu, GPU_NOT_USED) == 0 && !actor->last_launch;
}

static void stop_following(struct actor *actor, int64_t ns)
{
    struct process_stats *stats = actor->follower.stats;
    size_t kept = 0;
    array_each (follower, &stats->span_followers) {
        if (*follower != &actor->follower)
            stats->span_followers.items[kept++] = *follower;
    }
    stats->span_followers.count = kept;
    actor->until_ns = ns + 1;
    actor->account->sums.is_partial = true;
}

void bounds_frame_begin(struct follower *follower, uint64_t number, int64_t ns)
{
    struct actor *actor = (struct actor *)follower;
    const struct lap *lap = laps_open(actor->account);
    if (is_outside(actor, ns) || (lap && lap->frame && !actor->frame.ends))
        return;
    actor->frame.begins = number;
    actor->frame.ns = ns;
    actor->cached = NULL;
}

void bounds_frame_end(struct follower *follower, uint64_t number, int64_t begin_ns, int64_t end_ns, bool is_measured)
{
    (void)begin_ns;
    struct actor *actor = (struct actor *)follower;
    const struct lap *lap = laps_open(actor->account);
    if (!lap || lap->frame != number || is_outside(actor, end_ns))
        return;
    actor->frame.ends = true;
    actor->frame.is_measured = is_measured;
    actor->frame.ns = end_ns;
    if (has_seen_enough(actor, end_ns))
        stop_following(actor, end_ns);
    if (!follower->stats->frame)
        bounds_pass_frame_edge(actor,
                               actor->lead->call.level ? actor->lead->node : threads_cut(actor, actor->lead, end_ns));
}

/* Without frames, the steady state ends with the last launch's work, or else when Python shuts down. */
void bounds_end_laps(struct actor *actor, int64_t ns, bool goes_on)
{
    struct account *account = actor->account;
    struct host_thread *lead = actor->lead;
    if (!lead)
        return;
    /* A host that records nothing while the GPU finishes is not what takes that time. */
    ns = ns > actor->idle_from_ns || goes_on ? ns : lead->charged_ns;
    node_id end = lead->call.level ? lead->node : threads_cut(actor, lead, ns);
    if (actor->frame.ends)
        bounds_pass_frame_edge(actor, end);
    const struct lap *lap = laps_open(account);
    node_id last = actor->last_launch ? actor->last_launch : actor->exit;
    if (lap && !account->sums.has_frames && !goes_on && graph_time(actor->graph, last) >= lap->begin_ns)
        laps_end(account, graph_time(actor->graph, last), last, true);
    else if (lap)
        laps_end(account, ns, end, !account->sums.has_frames);
    account->last_node = end;
}

/* The run's length is added last, since the other ranks may have a say in it. */
void bounds_settle(struct cast *cast)
{
    cast_settle(cast, true);
    array_each (each, &cast->accounts) {
        struct account *account = *each;
        if (!graph_node(&cast->graph, account->last_node))
            continue;
        struct moment end = *graph_replay(&cast->graph, account->last_node);
        if (graph_node(&cast->graph, account->latest_gpu))
            moment_raise(&end, graph_replay(&cast->graph, account->latest_gpu));
        moment_raise(&end, &account->done);
        for (int fix = 0; fix < FIXES; fix++)
            account->sums.whole.ns[fix] += end.ns[fix] - (double)(account->from_ns - cast->graph.origin_ns);
        account->last_node = 0;
    }
}

void bounds_reset(struct sink *sink, int64_t ns)
{
    struct actor *actor = (struct actor *)sink;
    struct account *account = actor->account;
    if (actor->until_ns < actor->follower.stats->until_ns) { /* it had stopped */
        *array_push(&actor->follower.stats->span_followers) = &actor->follower;
        actor->until_ns = actor->follower.stats->until_ns;
    }
    bounds_end_laps(actor, ns, true);
    cast_settle(actor->cast, true);
    account_clear(account);
    account->from_ns = actor->from_ns = MAX(actor->from_ns, ns);
    actor->follower.lacks_history = false;
    if (!actor->has_begun)
        return;
    account->done = *graph_replay(actor->graph, account->last_node);
    laps_begin(account, 0, ns, account->last_node);
}

static int64_t last_activity_ns(const struct actor *actor)
{
    int64_t ns = MAX(actor->from_ns, actor->idle_from_ns);
    struct host_thread *const *thread;
    map_each (thread, &actor->threads)
        ns = MAX(ns, (*thread)->charged_ns);
    return MAX(ns, actor->sampled_ns);
}

/* The graph starts afresh, as it does after a checkpoint. */
static void skip_to(struct actor *actor, int64_t last_ns, int64_t ns)
{
    bounds_end_laps(actor, last_ns, true);
    if (actor->lead)
        bounds_settle(actor->cast);
    threads_free(actor);
    calls_free(actor);
    map_free(&actor->open_ranges);
    *array_at(&actor->graph->gains, actor->account->index) = (struct moment){0};
    actor->lead = actor->cached = NULL;
    actor->has_met |= actor->has_begun;
    actor->has_begun = false;
    actor->exit = actor->pause.begin = actor->account->latest_gpu = actor->account->latest_host =
        actor->collectives_under_way = 0;
    actor->account->from_ns = actor->from_ns = ns;
}

/* A recording holds only the total time for which its window was closed. That time shows as silences in which nothing
 * is open, since the window's edges cut every zone. */
void bounds_skip_uncaptured(struct actor *actor, int64_t ns, bool is_sample)
{
    const struct host_thread *lead = actor->lead;
    int64_t least_ns = is_sample ? UNSAMPLED_NS : LEAST_CLOSED_NS;
    if ((!is_sample && actor->closed_ns < least_ns) || ns - actor->sampled_ns < least_ns ||
        (lead && (ns - lead->charged_ns < least_ns || lead->zone != WHOLE_RUN || lead->call.level)))
        return;
    int64_t last_ns = last_activity_ns(actor);
    if (ns - last_ns < least_ns || (!is_sample && actor->has_begun && (ns - last_ns) / 2 > actor->closed_ns))
        return;
    actor->closed_ns -= actor->has_begun ? 0 : ns - last_ns;
    skip_to(actor, last_ns, ns);
}

int64_t bounds_captured_end(const struct actor *actor, int64_t end_ns)
{
    struct recording *recording = actor->follower.stats->recording;
    if (recording->window_closed_tick)
        end_ns = MIN(end_ns, timebase_ns(&recording->timebase, recording->window_closed_tick));
    int64_t last_ns = last_activity_ns(actor);
    return MIN(actor->sampled_ns && end_ns - last_ns > UNSAMPLED_NS ? last_ns : end_ns, actor->until_ns);
}
