#include "sinks/replay/calls.h"

#include "sinks/replay/intervals.h"
#include "sinks/replay/naming.h"
#include "sinks/replay/threads.h"
#include "sinks/replay/work.h"

#define HANDLES_MAX 16384
/* Between launches that are this close, or at the host's pace many times in a row, it only prepares the next one. */
#define VERY_CLOSE_NS 50000
#define CLOSE_LAUNCHES 8
/* A call that blocks takes at least this long, and returns within as long of the work that it waited for. */
#define BLOCKING_NS 100000
/* By which work may seem to end after a call that waited for it. */
#define SKEW_NS 20000
#define PER_THREAD_STREAM 2
#define STARTING_NS (100 * NS_PER_MS)

/* A stream as the host sees it. */
struct queue {
    struct fence all;     /* what an event recorded now would stand for */
    struct fence awaited; /* what its next work waits for on other streams */
};

static void *add_handle(struct map *map, uint64_t handle, size_t size)
{
    if (map->count >= HANDLES_MAX && !map_find(map, handle))
        map_free(map);
    return map_add(map, handle, size);
}

static struct queue *queue_of(struct process_replay *replay, const struct host_thread *thread,
                              const struct cuda_call *call)
{
    uint64_t handle = call->stream == PER_THREAD_STREAM ? ~(uint64_t)thread->tid : MAX(call->stream, 1);
    return add_handle(&replay->queues, handle, sizeof(struct queue));
}

static void fence_add(struct fence *fence, const struct fence *more)
{
    for (int index = FENCE_CALLS; index--;) {
        uint32_t queued_call = more->queued_calls[index];
        int place = 0;
        while (place + 1 < FENCE_CALLS && fence->queued_calls[place] != queued_call)
            place++;
        if (!queued_call)
            continue;
        memmove(fence->queued_calls + 1, fence->queued_calls, place * sizeof queued_call);
        fence->queued_calls[0] = queued_call;
    }
}

static void order_work(struct process_replay *replay, const struct host_thread *thread, const struct cuda_call *call)
{
    if (!(call->flags & CALL_HAS_EVENT) || !(call->flags & CALL_HAS_STREAM))
        return;
    struct queue *queue = queue_of(replay, thread, call);
    struct fence *event = add_handle(&replay->events, call->event, sizeof *event);
    if (call->kind == CALL_EVENT_RECORD) {
        *event = queue->all;
    } else {
        fence_add(&queue->awaited, event);
        fence_add(&queue->all, event);
    }
}

static void queue_call(struct process_replay *replay, struct host_thread *thread, const struct cuda_call *call)
{
    thread->call.correlation = call->correlation;
    struct queued_call queued_call = {.call_begin = thread->call.begin,
                                      .follows = thread->awaited_work,
                                      .call = thread->place,
                                      .sampled = thread->sampled_ns > thread->stretch_ns ? thread->sampled_place : 0,
                                      .interval = intervals_tag(replay->totals, intervals_open(replay->totals)),
                                      .correlation = call->correlation};
    if (call->flags & CALL_HAS_STREAM) {
        struct queue *queue = queue_of(replay, thread, call);
        queued_call.awaits = queue->awaited;
        *queue = (struct queue){.all = {{call->correlation}}};
    }
    queued_calls_add(&replay->queued_calls, queued_call);
}

/* A graph or a fused kernel would do away with the host's time between launches that follow each other closely. Between
 * copies alone, the host is more likely making the data. */
static void weigh_stretch(struct process_replay *replay, struct host_thread *thread, const struct span *call)
{
    int64_t length_ns = call->begin_ns - thread->stretch_ns;
    thread->close_launches = length_ns <= HOSTS_PACE_NS ? thread->close_launches + (call->call.kind != CALL_COPY) : 0;
    if (length_ns > VERY_CLOSE_NS && thread->close_launches < CLOSE_LAUNCHES)
        return;
    for (struct node *node = graph_node(replay->graph, thread->node);
         node && node->ns > thread->stretch_ns && node->fixes == FIX(HOST_WORK);
         node = graph_node(replay->graph, node->after))
        node->fixes = FIX(LAUNCHES);
}

/* Until there are frames, each kernel's first launch ends an interval. So does a first copy that had to start CUDA. */
static void count_launch(struct process_replay *replay, struct host_thread *thread, const struct span *call)
{
    struct replay_totals *totals = replay->totals;
    struct interval *interval = intervals_open(totals);
    if (!totals->sums.has_frames && !totals->sums.gpu_operations && !totals->sums.phases[PHASE_STEADY].launches &&
        replay->queued_calls.issued == 1)
        totals_restart(totals);
    if (interval && call->call.kind <= CALL_GRAPH_LAUNCH)
        interval->launches++;
    bool is_launch = call->call.kind <= CALL_GRAPH_LAUNCH;
    if (!interval || totals->sums.has_frames || totals->sums.has_started ||
        (is_launch ? map_find(&replay->kernels_seen, call->call.kernel) != NULL
                   : replay->queued_calls.issued > 1 || call->end_ns - call->begin_ns < STARTING_NS))
        return;
    if (is_launch)
        (void)map_add(&replay->kernels_seen, call->call.kernel, 0);
    interval->launches -= is_launch;
    /* On an idle GPU, the work begins before its call returns. */
    struct queued_call *queued_call = queued_calls_find(&replay->queued_calls, thread->call.correlation);
    node_id early = queued_call && is_launch ? queued_call->work_end : 0;
    int64_t done_ns = graph_time(replay->graph, early);
    int64_t ns = done_ns ? MIN(MAX(graph_time(replay->graph, queued_call->work_begin), call->begin_ns), call->end_ns)
                         : call->end_ns;
    interval->done_ns = interval->done_ns == done_ns ? 0 : interval->done_ns;
    intervals_end(totals, ns, thread->node, true);
    intervals_begin(totals, 0, ns, thread->node);
    interval = intervals_open(totals);
    interval->launches += is_launch;
    interval->done_ns = done_ns;
    if (queued_call && (early || !queued_call->work_end))
        queued_call->interval = intervals_tag(totals, interval);
    for (struct node *node; early && early > queued_call->work_begin && (node = graph_node(replay->graph, early));
         early = node->after)
        node->interval = queued_call->interval;
}

static void note_launcher(struct process_replay *replay, struct host_thread *thread, const struct span *call)
{
    struct host_thread *lead = replay->lead;
    thread->last_stream = call->call.flags & CALL_HAS_STREAM ? MAX(call->call.stream, 1) : 0;
    /* Threads that take turns at one stream must have waited for each other. */
    if (thread != lead && lead->has_launched && thread->last_stream && thread->last_stream == lead->last_stream &&
        thread->last_stream != PER_THREAD_STREAM && thread->view->stack.count == 1)
        thread->is_helper = true;
    if (!lead->has_launched && !thread->is_helper && !(call->flags & SPAN_BORROWS_ZONE) &&
        !replay->totals->sums.has_frames)
        replay->lead = thread;
    thread->has_launched = true;
}

void calls_begin(struct process_replay *replay, struct host_thread *thread, const struct span *span)
{
    const struct cuda_call *call = &span->call;
    bool is_captured = call->flags & CALL_IS_CAPTURED, is_nested = thread->call.level;
    replay->first_correlation = replay->first_correlation ?: call->correlation;
    if (!is_nested)
        thread->call.level = thread->view->stack.count;
    bool queues = call_kind_has(call->kind, CALL_QUEUES_WORK) && !is_captured;
    if (!thread->call.begin && (queues || call_kind_has(call->kind, CALL_WAITS | CALL_CHANGES_MEMORY))) {
        thread->call.begin = threads_cut(replay, thread, span->begin_ns);
        thread->polling = 0;
    }
    if (!is_nested)
        thread->place = naming_call(replay, thread, span);
    if (queues && !is_nested) {
        weigh_stretch(replay, thread, span);
        note_launcher(replay, thread, span);
    }
    if (call_starts_gpu_work(call))
        queue_call(replay, thread, call);
}

static node_id work_of_sync(struct process_replay *replay, const struct host_thread *thread, const struct span *span)
{
    const struct cuda_call *call = &span->call;
    const char *name = graph_place(replay->graph, thread->place)->name;
    int64_t ns = span->end_ns + SKEW_NS;
    const struct fence *fence = call->flags & CALL_HAS_EVENT    ? map_find(&replay->events, call->event)
                                : call->flags & CALL_HAS_STREAM ? &queue_of(replay, thread, call)->all
                                                                : NULL;
    if (!fence && !(call->flags & CALL_HAS_EVENT) && !name_means(name, MEANS_EVENT))
        return work_of_all_streams(replay, ns);
    node_id work = fence ? work_behind(replay, fence, ns) : 0;
    if (graph_time(replay->graph, work) > span->end_ns - BLOCKING_NS)
        return work;
    node_id last = work_last_ended(replay, ns);
    return graph_time(replay->graph, last) > span->begin_ns ? graph_join(replay->graph, work, last) : work;
}

/* A copy may wait for its own work, and any launch for room in a full queue. */
static void end_queuing(struct process_replay *replay, const struct host_thread *thread, const struct span *span,
                        struct node *node)
{
    const struct queued_call *queued_call = queued_calls_find(&replay->queued_calls, thread->call.correlation);
    const char *name = graph_place(replay->graph, thread->place)->name;
    node->fixes = queued_call && queued_call->fixes ? queued_call->fixes : FIX(LAUNCHES);
    if (span->call.kind == CALL_COPY && queued_call && queued_call->work_end &&
        (queued_call->is_pageable || !name_means(name, MEANS_ASYNC))) {
        bool has_ended = graph_time(replay->graph, queued_call->work_end) <= span->end_ns + SKEW_NS / 10;
        bool is_upload = queued_call->is_pageable && queued_call->direction != COPY_DTOH;
        if (has_ended || is_upload || queued_call->direction == COPY_DTOH) {
            node->awaited = has_ended || !is_upload ? queued_call->work_end : queued_call->work_begin;
            node->frees = is_upload ? FIX(PAGEABLE) : FIX(SYNCS);
            node->fixes = is_upload ? queued_call->fixes : FIX(SYNCS) | (queued_call->fixes & FIX(TINY_COPIES));
            return;
        }
    }
    if (span->end_ns - span->begin_ns < BLOCKING_NS) {
        node->fixes |= queued_call ? queued_call->spared_by : 0;
        return;
    }
    node_id last = work_last_ended(replay, span->end_ns);
    bool is_queued = !queued_call || !queued_call->work_end;
    if (is_queued && graph_time(replay->graph, last) > MAX(span->begin_ns, span->end_ns - BLOCKING_NS))
        node->awaited = last;
    else if (span->end_ns - span->begin_ns >= SLOW_CALL_NS && node->fixes == FIX(LAUNCHES))
        node->fixes = FIX(SLOW_CALLS);
}

/* A loop that asks whether an event or a stream is ready is a wait. Returns whether this call ended one. */
static bool end_query(struct process_replay *replay, struct host_thread *thread, const struct span *span,
                      struct node *node)
{
    if (span->result && !call_has_failed(span->result)) {
        thread->polling = thread->polling ? thread->polling : threads_cut(replay, thread, span->begin_ns);
        return false;
    }
    const char *name = graph_place(replay->graph, thread->place)->name;
    if (!graph_node(replay->graph, thread->polling) || !name_means(name, MEANS_QUERY))
        return false;
    node->after = thread->polling;
    node->awaited = work_of_sync(replay, thread, span);
    node->fixes = node->frees = FIX(SYNCS);
    thread->polling = 0;
    return graph_time(replay->graph, node->awaited) > graph_time(replay->graph, node->after);
}

/* Returns whether the call needs a node. */
static bool describe_end(struct process_replay *replay, struct host_thread *thread, const struct span *span,
                         struct node *node)
{
    enum call_kind kind = span->call.kind;
    const char *name = graph_place(replay->graph, thread->place)->name;
    if (kind == CALL_SYNC) {
        node->awaited = work_of_sync(replay, thread, span);
        node->fixes = node->frees = FIX(SYNCS);
    } else if (call_kind_has(kind, CALL_CHANGES_MEMORY)) {
        node->fixes = node->frees = FIX(ALLOCATIONS);
        if (kind == CALL_FREE && !name_means(name, MEANS_ASYNC))
            node->awaited = work_of_all_streams(replay, span->end_ns);
        /* A free that follows a synchronisation would only take its place, so the two go together. */
        if (graph_time(replay->graph, node->awaited) <= span->begin_ns)
            node->frees |= FIX(SYNCS);
    } else if (thread->call.begin) {
        end_queuing(replay, thread, span, node);
    } else if (!end_query(replay, thread, span, node)) {
        if (span->end_ns - span->begin_ns < BLOCKING_NS)
            return false;
        *node = (struct node){node->ns, .after = threads_cut(replay, thread, span->begin_ns), .place = node->place,
                              .fixes = FIX(SLOW_CALLS), .is_call = true};
    }
    return true;
}

void calls_end(struct process_replay *replay, struct host_thread *thread, const struct span *span)
{
    const struct cuda_call *call = &span->call;
    if (call_kind_has(call->kind, CALL_ORDERS_WORK) && !(call->flags & CALL_IS_CAPTURED) && !span->result)
        order_work(replay, thread, call);
    if (thread->call.level && thread->view->stack.count > thread->call.level)
        return;
    /* The call that starts CUDA learns its correlation late. */
    if (thread->call.begin && !thread->call.correlation && call_starts_gpu_work(call))
        queue_call(replay, thread, call);
    struct node node = {span->end_ns, .after = thread->call.begin, .place = thread->place, .is_call = true};
    if (thread->call.level && describe_end(replay, thread, span, &node)) {
        threads_add(replay, thread, node);
        thread->awaited_work = node.frees && node.awaited ? node.awaited : thread->awaited_work;
        struct queued_call *queued_call = queued_calls_find(&replay->queued_calls, thread->call.correlation);
        if (queued_call)
            queued_call->call_end = thread->node;
        if (call_kind_has(call->kind, CALL_QUEUES_WORK) && thread->call.begin) {
            replay->last_launch = thread->node;
            count_launch(replay, thread, span);
        }
        if (call->kind == CALL_SYNC && thread == replay->lead && !replay->queued_calls.issued &&
            graph_time(replay->graph, node.awaited) > span->begin_ns && replay->has_earlier_work)
            intervals_skip_wait(replay->totals, span->end_ns, thread->node);
        thread->stretch_ns = span->end_ns;
    }
    memset(&thread->call, 0, sizeof thread->call);
}

void calls_free(struct process_replay *replay)
{
    queued_calls_free(&replay->queued_calls);
    map_free(&replay->queues);
    map_free(&replay->events);
    map_free(&replay->streams);
    map_free(&replay->kernels_seen);
}
