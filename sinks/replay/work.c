#include "sinks/replay/work.h"

#include "sinks/replay/laps.h"
#include "sinks/replay/naming.h"

#define STREAMS_MAX 1024
/* Work that is free to start does so within this time of its launch, or of the work before it. */
#define LATENCY_NS 10000
#define GAP_NS 30000
#define TINY_BYTES 4096
/* What pinned memory gives over PCIe 3.0, the slowest link in use. */
#define PINNED_BYTES_PER_NS 12

static node_id join_if_ended(struct actor *actor, node_id joined, node_id work, int64_t ns)
{
    return graph_time(actor->graph, work) <= ns ? graph_join(actor->graph, joined, work) : joined;
}

node_id work_behind(struct actor *actor, const struct fence *fence, int64_t ns)
{
    node_id joined = 0;
    for (int index = 0; index < FENCE_TICKETS && fence->tickets[index]; index++) {
        const struct ticket *ticket = map_find(&actor->tickets, fence->tickets[index]);
        joined = join_if_ended(actor, joined, ticket ? ticket->work_end : 0, ns);
    }
    return joined;
}

node_id work_of_all_streams(struct actor *actor, int64_t ns)
{
    node_id joined = 0;
    const struct stream_tail *tail;
    map_each (tail, &actor->streams)
        joined = join_if_ended(actor, joined, tail->end, ns);
    return joined;
}

node_id work_last_ended(const struct actor *actor, int64_t ns)
{
    node_id last = 0;
    const struct stream_tail *tail;
    map_each (tail, &actor->streams) {
        node_id end = graph_time(actor->graph, tail->end) <= ns ? tail->end : tail->earlier_end;
        int64_t end_ns = graph_time(actor->graph, end);
        if (end_ns <= ns && end_ns > graph_time(actor->graph, last))
            last = end;
    }
    return last;
}

static unsigned fixes_of_copy(const struct gpu_work *work, struct ticket *ticket)
{
    bool is_pageable = work->source_kind == MEMORY_PAGEABLE || work->destination_kind == MEMORY_PAGEABLE;
    unsigned fixes = work->bytes && work->bytes < TINY_BYTES && !work->graph ? FIX(TINY_COPIES) : 0;
    if (ticket) {
        ticket->direction = work->direction;
        ticket->is_pageable = is_pageable;
        ticket->fixes = fixes | (is_pageable ? FIX(PAGEABLE) : 0);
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

static struct start find_start(struct actor *actor, const struct gpu_event *event, const struct ticket *ticket,
                               const struct stream_tail *tail)
{
    struct graph *graph = actor->graph;
    int64_t ns = event->begin_ns;
    struct start start = {.queue = graph_time(graph, tail->end) <= ns ? tail->end : tail->begin};
    int64_t own_stream_ns = graph_time(graph, start.queue);
    if (ticket) {
        bool has_returned = ticket->call_end && graph_time(graph, ticket->call_end) <= ns;
        start.launch = has_returned ? ticket->call_end : ticket->call_begin;
        start.launch_ns = graph_time(graph, start.launch);
        if (ticket->work_end && !graph_node(graph, start.queue)) /* a graph's branch, on a stream of its own */
            start.queue = ticket->work_begin;
        start.queue = graph_join(graph, start.queue, work_behind(actor, &ticket->awaits, ns));
        /* A replay that spares the host a wait must keep the order which that wait gave. */
        if (graph_time(graph, ticket->follows) > own_stream_ns)
            start.queue = join_if_ended(actor, start.queue, ticket->follows, ns);
    }
    /* The legacy stream, a graph's edges and older traces order work without recording it. */
    int64_t ready_ns = MAX(start.launch_ns, graph_time(graph, start.queue));
    node_id other = ns - ready_ns > GAP_NS ? work_last_ended(actor, ns) : 0;
    if (other && ns - graph_time(graph, other) <= MAX(GAP_NS, (ns - ready_ns) / 20))
        start.queue = graph_join(graph, start.queue, other);
    start.queue_ns = graph_time(graph, start.queue);
    start.awaits_stream = start.queue_ns > own_stream_ns;
    return start;
}

/* Adds the nodes up to its begin, and returns the last. Sets why the time since it was free to start went by. */
static struct node add_pause(struct actor *actor, const struct gpu_event *event, const struct ticket *ticket,
                             const struct start *start, unsigned fixes, enum idle_cause *cause)
{
    int64_t ns = event->begin_ns;
    struct node pause = {ns, .after = start->launch, .fixes = fixes};
    bool is_in_call = ticket && start->launch == ticket->call_begin;
    if (start->launch_ns && start->launch_ns + (is_in_call ? 0 : LATENCY_NS) > start->queue_ns &&
        ns - start->queue_ns > LATENCY_NS / 4) {
        bool is_slow = ns - start->launch_ns >= SLOW_CALL_NS;
        bool is_explained = is_in_call || !is_slow || ticket->work_end;
        *cause = is_in_call && is_slow ? IDLE_HOST : is_explained ? IDLE_LAUNCH : IDLE_OTHER;
        pause.place = is_in_call ? ticket->call : naming_pause(actor, is_explained ? PAUSE_LATENCY : PAUSE_UNEXPLAINED);
        if (is_in_call && ticket->is_pageable)
            pause.fixes |= FIX(PAGEABLE);
        else if (!fixes && is_explained)
            pause.fixes = is_slow ? FIX(SLOW_CALLS) : FIX(LAUNCHES);
        return (struct node){.after = graph_add(actor->graph, pause, 0), .awaited = start->queue};
    }
    bool is_short = ns - start->queue_ns <= GAP_NS;
    *cause = !is_short ? IDLE_OTHER : start->awaits_stream ? IDLE_STREAM : IDLE_GAPS;
    pause.awaited = start->queue;
    pause.place = naming_pause(actor, is_short ? PAUSE_GAP : PAUSE_UNEXPLAINED);
    return (struct node){.after = graph_add(actor->graph, pause, 0)};
}

static void cover(uint64_t *sum, int64_t *until_ns, const struct gpu_event *event)
{
    *sum += MAX(event->end_ns - MAX(event->begin_ns, *until_ns), 0);
    *until_ns = MAX(*until_ns, event->end_ns);
}

static void add_to_device(struct actor *actor, const struct gpu_event *event, enum step_kind kind,
                          const struct start *start, enum idle_cause cause, node_id ready)
{
    struct account *account = actor->account;
    uint32_t id = event->work.device;
    struct device_time *device = account->devices.count < DEVICES_MAX ? map_add(&account->devices, id, sizeof *device)
                                                                      : map_find(&account->devices, id);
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
            *array_push(&account->delays) =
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

static bool counts(const struct process_stats *stats, const struct gpu_event *event)
{
    struct span_notes notes = {0};
    if (event->launch)
        memcpy(&notes, &event->launch->notes, sizeof notes);
    if (!event->launch || stats->frames.follow_the_gpu)
        notes_set_frame(stats, &notes, stats->frames.current);
    return !is_left_out(stats, &notes, event->launch ? event->launch->begin_ns : event->begin_ns);
}

/* Work that was queued before the recording began is part of the start-up. */
static uint32_t lap_of(struct actor *actor, const struct ticket *ticket)
{
    actor->knows_a_launch |= ticket != NULL;
    if (ticket && !actor->follower.stats->frames.follow_the_gpu)
        return ticket->lap;
    return actor->knows_a_launch || !actor->tickets_issued ? laps_tag(actor->account, laps_open(actor->account)) : 1;
}

static node_id add_run(struct actor *actor, const struct gpu_event *event, struct node run)
{
    const struct gpu_work *work = &event->work;
    int64_t pinned_ns = LATENCY_NS + (int64_t)(work->bytes / PINNED_BYTES_PER_NS);
    if (work->kind == GPU_COPY && (work->source_kind == MEMORY_PAGEABLE || work->destination_kind == MEMORY_PAGEABLE) &&
        event->end_ns - event->begin_ns > pinned_ns) {
        struct node excess = run;
        excess.ns -= pinned_ns;
        excess.fixes |= FIX(PAGEABLE);
        run.after = graph_add(actor->graph, excess, 0);
        run.awaited = 0;
    }
    return graph_add(actor->graph, run, 0);
}

void work_add(struct actor *actor, const struct gpu_event *event)
{
    struct graph *graph = actor->graph;
    struct account *account = actor->account;
    const struct gpu_work *work = &event->work;
    struct ticket *ticket = event->launch ? map_find(&actor->tickets, event->launch->correlation) : NULL;
    if (actor->streams.count >= STREAMS_MAX)
        map_free(&actor->streams);
    struct stream_tail *tail = map_add(&actor->streams, key_of_pair(work->context, work->stream), sizeof *tail);
    unsigned fixes = work->kind == GPU_COPY ? fixes_of_copy(work, ticket) : 0;
    struct node *call = ticket ? graph_node(graph, ticket->call_end) : NULL;
    if (call && ticket->fixes && !work->graph)
        call->fixes = ticket->fixes;
    struct node *before = ticket ? graph_node(graph, ticket->call_begin) : NULL;
    if (before && before->fixes == FIX(LAUNCHES) && !before->is_call) /* the loop around a tiny copy goes with it */
        before->fixes |= fixes;

    struct start start = find_start(actor, event, ticket, tail);
    enum idle_cause cause;
    struct node run = add_pause(actor, event, ticket, &start, fixes, &cause);
    node_id ready = run.after;
    run.ns = event->end_ns;
    run.place = naming_work(actor, work, ticket ? ticket->call : 0);
    run.fixes = fixes;
    run.lap = lap_of(actor, ticket);
    const struct place *place = graph_place(graph, run.place);
    if (place->key.kind == STEP_COMMUNICATION) { /* which leaves `awaited` for the other ranks */
        run.after = graph_join(graph, run.after, run.awaited);
        run.awaited = 0;
        run.frees = FIX(LATE_RANK);
    }
    node_id end = add_run(actor, event, run);
    if (place->key.kind == STEP_COMMUNICATION)
        cast_attend(actor->cast, naming_hash(place->name), false,
                    (struct attendance){account->index, event->begin_ns, event->end_ns, run.after, end});

    tail->begin = ready;
    if (event->end_ns >= graph_time(graph, tail->end)) {
        tail->earlier_end = tail->end;
        tail->end = end;
    }
    if (ticket && event->end_ns >= graph_time(graph, ticket->work_end)) {
        ticket->work_begin = ready;
        ticket->work_end = end;
    }
    struct lap *lap = laps_find(account, run.lap);
    if (lap)
        lap->done_ns = MAX(lap->done_ns, event->end_ns);
    if (event->end_ns >= actor->idle_from_ns) {
        actor->idle_from_ns = event->end_ns;
        account->latest_gpu = end;
    }
    account->sums.gpu_operations++;
    if (counts(actor->follower.stats, event))
        add_to_device(actor, event, place->key.kind, &start, cause, ready);
}
