#include "sinks/replay/work.h"

#include "sinks/replay/intervals.h"
#include "sinks/replay/naming.h"
#include "sinks/replay/waste.h"

#define STREAMS_MAX 1024
/* Work that is free to start does so within this time of its launch, or of the work before it. */
#define LATENCY_NS 10000
#define GAP_NS 30000
/* What pinned memory gives over PCIe 3.0, the slowest link in use, and over 4.0, which came with TF32. */
#define PINNED_BYTES_PER_NS 12
#define NEWER_PINNED_BYTES_PER_NS 22
#define STAGING_NS_PER_BYTE 2 /* at the worst */

static node_id join_if_ended(struct process_replay *replay, node_id joined, node_id work, int64_t ns)
{
    return graph_time(replay->graph, work) <= ns ? graph_join(replay->graph, joined, work) : joined;
}

node_id work_behind(struct process_replay *replay, const struct fence *fence, int64_t ns)
{
    node_id joined = 0;
    for (int index = 0; index < FENCE_CALLS && fence->queued_calls[index]; index++) {
        const struct queued_call *queued_call = queued_calls_find(&replay->queued_calls, fence->queued_calls[index]);
        joined = join_if_ended(replay, joined, queued_call ? queued_call->work_end : 0, ns);
    }
    return joined;
}

node_id work_of_all_streams(struct process_replay *replay, int64_t ns)
{
    node_id joined = 0;
    const struct stream_tail *tail;
    map_each (tail, &replay->streams)
        joined = join_if_ended(replay, joined, tail->end, ns);
    return joined;
}

node_id work_last_ended(const struct process_replay *replay, int64_t ns)
{
    node_id last = 0;
    const struct stream_tail *tail;
    map_each (tail, &replay->streams) {
        node_id end = graph_time(replay->graph, tail->end) <= ns ? tail->end : tail->earlier_end;
        int64_t end_ns = graph_time(replay->graph, end);
        if (end_ns <= ns && end_ns > graph_time(replay->graph, last))
            last = end;
    }
    return last;
}

static unsigned fixes_of_copy(const struct gpu_work *work, struct queued_call *queued_call)
{
    bool is_pageable = work->source_kind == MEMORY_PAGEABLE || work->destination_kind == MEMORY_PAGEABLE;
    unsigned fixes = copy_is_tiny(work->bytes) && !work->graph ? FIX(TINY_COPIES) : 0;
    if (queued_call) {
        queued_call->direction = work->direction;
        queued_call->is_pageable = is_pageable;
        queued_call->fixes = fixes | (is_pageable ? FIX(PAGEABLE) : 0);
    }
    return fixes;
}

/* What an operation had to wait for. */
struct start {
    node_id launch; /* the end of its call, or the begin while that goes on */
    node_id queue;  /* the work before it, on its own stream and on those that it awaits */
    int64_t launch_ns, queue_ns;
    bool awaits_stream; /* another stream held it longest */
};

static struct start find_start(struct process_replay *replay, const struct gpu_event *event,
                               const struct queued_call *queued_call, const struct stream_tail *tail)
{
    struct graph *graph = replay->graph;
    int64_t ns = event->begin_ns;
    /* A kernel may begin before the last has ended, and then waits for it inside. A graph's branches do not. */
    int64_t free_ns = graph_time(graph, tail->end);
    bool follows =
        free_ns <= ns || (free_ns < event->end_ns && !event->work.graph && queued_call && !queued_call->work_end);
    struct start start = {.queue = follows ? tail->end : graph_join(graph, tail->begin, tail->awaited)};
    int64_t own_stream_ns = graph_time(graph, start.queue);
    if (queued_call) {
        bool has_returned = queued_call->call_end && graph_time(graph, queued_call->call_end) <= ns;
        start.launch = has_returned ? queued_call->call_end : queued_call->call_begin;
        start.launch_ns = graph_time(graph, start.launch);
        if (queued_call->work_end && !graph_node(graph, start.queue)) /* a graph's branch, on a stream of its own */
            start.queue = queued_call->work_begin;
        start.queue = graph_join(graph, start.queue, work_behind(replay, &queued_call->awaits, ns));
        /* A replay that spares the host a wait must keep the order which that wait gave. */
        if (graph_time(graph, queued_call->follows) > own_stream_ns)
            start.queue = join_if_ended(replay, start.queue, queued_call->follows, ns);
    }
    /* The legacy stream, a graph's edges and older traces order work without recording it. */
    int64_t ready_ns = MAX(start.launch_ns, graph_time(graph, start.queue));
    node_id other = ns - ready_ns > GAP_NS ? work_last_ended(replay, ns) : 0;
    if (other && ns - graph_time(graph, other) <= MAX(GAP_NS, (ns - ready_ns) / 20))
        start.queue = graph_join(graph, start.queue, other);
    start.queue_ns = graph_time(graph, start.queue);
    start.awaits_stream = start.queue_ns > own_stream_ns;
    return start;
}

/* Adds the nodes up to its begin, and returns the last. Sets why the time since it was free to start went by. */
static struct node add_pause(struct process_replay *replay, const struct gpu_event *event,
                             const struct queued_call *queued_call, const struct start *start, unsigned fixes,
                             enum idle_cause *cause)
{
    int64_t ns = event->begin_ns;
    struct node pause = {ns, .after = start->launch, .fixes = fixes};
    bool is_in_call = queued_call && start->launch == queued_call->call_begin;
    if (start->launch_ns && start->launch_ns + (is_in_call ? 0 : LATENCY_NS) > start->queue_ns &&
        ns - start->queue_ns > LATENCY_NS / 4) {
        bool is_slow = ns - start->launch_ns >= SLOW_CALL_NS;
        bool is_explained = is_in_call || !is_slow || queued_call->work_end;
        *cause = is_in_call && is_slow ? IDLE_HOST : is_explained ? IDLE_LAUNCH : IDLE_OTHER;
        pause.place =
            is_in_call ? queued_call->call : naming_pause(replay, is_explained ? PAUSE_LATENCY : PAUSE_UNEXPLAINED);
        /* A longer delay is CUDA's start, which pinned memory would not spare. */
        bool may_be_staging = ns - start->launch_ns < SLOW_CALL_NS + (int64_t)(event->work.bytes * STAGING_NS_PER_BYTE);
        pause.is_call = is_in_call && queued_call->is_pageable && !may_be_staging;
        if (is_in_call && queued_call->is_pageable && may_be_staging)
            pause.fixes |= FIX(PAGEABLE);
        else if (!is_explained)
            pause.fixes = 0;
        else if (!fixes)
            pause.fixes = is_slow ? FIX(SLOW_CALLS) : FIX(LAUNCHES);
        return (struct node){.after = graph_add(replay->graph, pause, 0), .awaited = start->queue};
    }
    bool is_short = ns - start->queue_ns <= GAP_NS;
    pause.ns = MAX(ns, start->queue_ns);
    *cause = !is_short ? IDLE_OTHER : start->awaits_stream ? IDLE_STREAM : IDLE_GAPS;
    if (*cause == IDLE_STREAM && !event->work.graph) /* a graph has an edge where streams need an event */
        pause.fixes |= FIX(LAUNCHES);
    pause.fixes = is_short ? pause.fixes : 0; /* no fix is known to remove what nothing explains */
    pause.awaited = start->queue;
    pause.place = naming_pause(replay, is_short ? PAUSE_GAP : PAUSE_UNEXPLAINED);
    return (struct node){.after = graph_add(replay->graph, pause, 0)};
}

static void cover(uint64_t *sum, int64_t *until_ns, const struct gpu_event *event)
{
    *sum += MAX(event->end_ns - MAX(event->begin_ns, *until_ns), 0);
    *until_ns = MAX(*until_ns, event->end_ns);
}

static void add_to_device(struct process_replay *replay, const struct gpu_event *event, enum step_kind kind,
                          const struct start *start, enum idle_cause cause, node_id ready)
{
    struct replay_totals *totals = replay->totals;
    uint32_t id = event->work.device;
    struct device_time *device = totals->devices.count < DEVICES_MAX ? map_add(&totals->devices, id, sizeof *device)
                                                                     : map_find(&totals->devices, id);
    if (!device)
        return;
    int64_t ns = event->begin_ns, idle_from_ns = device->busy_until_ns;
    if (idle_from_ns && ns > idle_from_ns) {
        int64_t launch_ns = cause == IDLE_HOST ? ns : start->launch_ns;
        int64_t launched_ns = MIN(MAX(launch_ns, idle_from_ns), ns);
        int64_t free_ns = MIN(MAX(start->queue_ns, launched_ns), ns);
        device->idle_ns[IDLE_HOST] += launched_ns - idle_from_ns;
        device->idle_ns[IDLE_STREAM] += free_ns - launched_ns;
        device->idle_ns[cause] += ns - free_ns;
        if (launched_ns > idle_from_ns)
            *array_push(&totals->delays) =
                (struct host_delay){cause == IDLE_HOST ? ready : start->launch, idle_from_ns, id};
    }
    device->busy_until_ns = MAX(device->busy_until_ns, event->end_ns);
    if (kind != STEP_COPY)
        cover(&device->kernels_ns, &device->kernels_until_ns, event);
    if (kind == STEP_KERNEL)
        cover(&device->compute_ns, &device->compute_until_ns, event);
    if (kind == STEP_COMMUNICATION)
        cover(&device->communication_ns, &device->communication_until_ns, event);
}

/* Work that was queued before the recording began is part of the start-up. */
static uint32_t interval_of(struct process_replay *replay, const struct gpu_work *work,
                            const struct queued_call *queued_call)
{
    replay->knows_a_launch |= queued_call != NULL;
    if (queued_call && !replay->follower.stats->frames.follow_the_gpu)
        return queued_call->interval;
    bool is_earlier = !replay->knows_a_launch && (replay->queued_calls.issued ||
                                                  (work->correlation && work->correlation < replay->first_correlation));
    replay->has_earlier_work |= is_earlier;
    return is_earlier ? 1 : intervals_tag(replay->totals, intervals_open(replay->totals));
}

static struct waste waste_of_pageable(struct process_stats *stats, const struct gpu_event *event)
{
    const struct gpu_work *work = &event->work;
    bool is_newer = kernels_peaks(&stats->kernel_labels, stats->process, work->device)->tf32 > 0;
    int64_t pinned_ns =
        LATENCY_NS + (int64_t)(work->bytes / (is_newer ? NEWER_PINNED_BYTES_PER_NS : PINNED_BYTES_PER_NS));
    bool is_pageable = work->source_kind == MEMORY_PAGEABLE || work->destination_kind == MEMORY_PAGEABLE;
    return (struct waste){is_pageable ? FIX(PAGEABLE) : 0, .ns = event->end_ns - event->begin_ns - pinned_ns};
}

/* Gives the start of the run a node of its own, which those fixes remove. */
static void split_off(struct graph *graph, struct node *run, fix_set fixes, int64_t ns)
{
    struct node excess = *run;
    excess.ns = MIN(graph_time(graph, graph_cause(graph, run)) + ns, run->ns);
    excess.fixes |= fixes;
    run->after = graph_add(graph, excess, 0);
    run->awaited = 0;
}

static node_id add_run(struct graph *graph, struct node run, struct waste waste)
{
    if (!waste.fix || waste.ns <= 0)
        return graph_add(graph, run, 0);
    if (waste.tf32_ns > 0)
        split_off(graph, &run, waste.fix | FIX(TF32), waste.tf32_ns);
    if (waste.ns > waste.tf32_ns)
        split_off(graph, &run, waste.fix, waste.ns - waste.tf32_ns);
    return graph_time(graph, run.after) == run.ns ? run.after : graph_add(graph, run, 0);
}

/* A kernel that a fix does away with needs no launch, and if it is fused, no operator either. */
static void spare_launch(struct process_replay *replay, struct queued_call *queued_call, fix_set fix)
{
    struct node *call = graph_node(replay->graph, queued_call->call_end);
    struct node *before = graph_node(replay->graph, queued_call->call_begin);
    queued_call->spared_by = fix & (FIX(FUSING) | FIX(LAYOUT));
    if (call && call->fixes == FIX(LAUNCHES))
        call->fixes |= queued_call->spared_by;
    if (before && before->fixes == FIX(LAUNCHES) && !before->is_call)
        before->fixes |= fix & FIX(FUSING);
}

/* Without zones, only samples can say which line launched the work. */
static void charge_sampled_line(struct replay_totals *totals, const struct gpu_event *event, place_id sampled,
                                struct waste waste)
{
    struct place_sums *sums = totals_at(totals, sampled, totals_phase_at(totals, event->begin_ns), waste.fix);
    sums->total_ns += waste.ns;
    sums->calls++;
}

void work_add(struct process_replay *replay, const struct gpu_event *event)
{
    struct graph *graph = replay->graph;
    struct replay_totals *totals = replay->totals;
    const struct gpu_work *work = &event->work;
    struct queued_call *queued_call =
        event->launch ? queued_calls_find(&replay->queued_calls, event->launch->correlation) : NULL;
    if (replay->streams.count >= STREAMS_MAX)
        map_free(&replay->streams);
    struct stream_tail *tail = map_add(&replay->streams, key_of_pair(work->context, work->stream), sizeof *tail);
    unsigned fixes = work->kind == GPU_COPY ? fixes_of_copy(work, queued_call) : 0;
    struct node *call = queued_call ? graph_node(graph, queued_call->call_end) : NULL;
    if (call && queued_call->fixes && !work->graph)
        call->fixes = queued_call->fixes;
    struct node *before = queued_call ? graph_node(graph, queued_call->call_begin) : NULL;
    if (before && before->fixes == FIX(LAUNCHES) && !before->is_call) /* the loop around a tiny copy goes with it */
        before->fixes |= fixes;

    struct start start = find_start(replay, event, queued_call, tail);
    enum idle_cause cause;
    struct node run = add_pause(replay, event, queued_call, &start, fixes, &cause);
    node_id ready = run.after;
    tail->begin = ready;
    tail->awaited = run.awaited;
    run.ns = event->end_ns;
    run.place = naming_work(replay, work, queued_call ? queued_call->call : 0);
    run.fixes = fixes;
    run.interval = interval_of(replay, work, queued_call);
    const struct place *place = graph_place(graph, run.place);
    if (place->key.kind == STEP_COMMUNICATION) { /* which leaves `awaited` for the other ranks */
        run.after = graph_join(graph, run.after, run.awaited);
        run.awaited = 0;
        run.frees = FIX(LATE_RANK);
    }
    struct waste waste = waste_of(replay->follower.stats, &tail->chain, event);
    if (waste.fix && waste.ns > 0 && queued_call && event->launch->kind == CALL_LAUNCH) {
        spare_launch(replay, queued_call, waste.fix);
        if (queued_call->sampled)
            charge_sampled_line(totals, event, queued_call->sampled, waste);
    }
    node_id end =
        add_run(graph, run, work->kind == GPU_COPY ? waste_of_pageable(replay->follower.stats, event) : waste);
    if (place->key.kind == STEP_COMMUNICATION)
        rank_group_add_part(replay->group, naming_hash(place->name), false,
                            (struct rank_part){totals->index, event->begin_ns, event->end_ns, run.after, end});

    if (event->end_ns >= graph_time(graph, tail->end)) {
        tail->earlier_end = tail->end;
        tail->end = end;
    }
    if (queued_call && event->end_ns >= graph_time(graph, queued_call->work_end)) {
        queued_call->work_begin = ready;
        queued_call->work_end = end;
    }
    struct interval *interval = intervals_find(totals, run.interval);
    if (interval)
        interval->done_ns = MAX(interval->done_ns, event->end_ns);
    if (event->end_ns >= replay->idle_from_ns) {
        replay->idle_from_ns = event->end_ns;
        totals->latest_gpu = end;
    }
    totals->sums.gpu_operations++;
    if (replay->follower.stats->work.counts)
        add_to_device(replay, event, place->key.kind, &start, cause, ready);
}
