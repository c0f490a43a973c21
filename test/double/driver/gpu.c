/* Scheduling, synchronisation, events, capture and graphs. Nothing executes: work gets its start and end when it is
 * submitted, and has finished once the clock passes its end. */
#include "test/double/driver/driver.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define LAUNCH_LATENCY_NS 5000
#define WAKE_LATENCY_NS 5000
#define DEFAULT_KERNEL_NS 1000

static uint64_t later(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static void ruin_locked(CUgraph capture)
{
    if (!capture->is_ruined)
        counter_add(COUNT_RUINED_CAPTURES);
    capture->is_ruined = true;
}

/* Finds a stream and the time from which it is free, given the legacy stream's implicit waits. */
static CUresult stream_use_locked(CUstream handle, CUstream *found, uint64_t *free_at)
{
    CUresult result = stream_find_locked(handle, found);
    if (result)
        return result;
    CUstream stream = *found;
    CUstream legacy = stream->context->legacy_stream;
    *free_at = stream->is_blocking ? later(stream->busy_until, legacy->busy_until) : stream->busy_until;
    if (stream != legacy)
        return CUDA_SUCCESS;
    for (CUstream other = stream->context->streams; other; other = other->next) {
        if (!other->is_blocking)
            continue;
        *free_at = later(*free_at, other->busy_until);
        if (other->capture) {
            ruin_locked(other->capture);
            result = CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
        }
    }
    return result;
}

static uint64_t node_id(const struct fake_work *node)
{
    return (uint64_t)node->graph << 32 | node->node;
}

static CUresult capture_append_locked(CUgraph graph, struct fake_work *work, size_t count)
{
    static uint32_t last_id = 1 << 20; /* far from those of executable graphs */
    if (graph->is_ruined)
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    uint32_t id = graph->count ? graph->nodes[0].graph : ++last_id;
    for (size_t i = 0; i < count; i++) {
        work[i].graph = id;
        work[i].node = graph->count + i;
    }
    graph->nodes = reallocarray(graph->nodes, graph->count + count + 1, sizeof *work);
    if (!graph->nodes)
        fake_abort("out of memory");
    memcpy(graph->nodes + graph->count, work, count * sizeof *work);
    graph->count += count;
    return CUDA_SUCCESS;
}

static void schedule_locked(CUstream stream, uint64_t free_at, struct fake_work *work, size_t count)
{
    static const enum fake_counter counters[] = {
        [WORK_KERNEL] = COUNT_KERNELS, [WORK_COPY] = COUNT_COPIES, [WORK_MEMSET] = COUNT_MEMSETS};
    const struct fake_call *call = call_current();
    uint64_t earliest = fake_now() + LAUNCH_LATENCY_NS;
    for (struct fake_work *item = work; item < work + count; item++) {
        item->start = later(earliest + item->timing.overlap_ns, free_at) - item->timing.overlap_ns;
        item->end = item->start + item->timing.duration_ns;
        item->place = stream->place;
        item->correlation = call->correlation;
        item->runtime_correlation = call->outer ? call->outer->correlation : 0;
        free_at = later(free_at, item->end);
        counter_add(counters[item->kind]);
    }
    stream->busy_until = free_at;
}

CUresult gpu_submit(CUstream handle, struct fake_work *work, size_t count)
{
    CUstream stream;
    uint64_t free_at;
    pthread_mutex_lock(&model_lock);
    CUresult result = stream_use_locked(handle, &stream, &free_at);
    bool runs = !result && !stream->capture;
    if (runs)
        schedule_locked(stream, free_at, work, count);
    else if (!result)
        result = capture_append_locked(stream->capture, work, count);
    pthread_mutex_unlock(&model_lock);
    if (runs && count && tool_attached())
        tool_attached()->work(work, count);
    for (size_t i = 0; !runs && !result && tool_attached() && i < count; i++)
        tool_attached()->node(CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, node_id(&work[i]), 0);
    return result;
}

CUresult gpu_launch(CUfunction function, const CUlaunchConfig *config, void **arguments)
{
    if (!function)
        return CUDA_ERROR_INVALID_HANDLE;
    uint64_t threads = (uint64_t)config->blockDimX * config->blockDimY * config->blockDimZ;
    if (threads == 0 || threads > 1024 || !config->gridDimX || !config->gridDimY || !config->gridDimZ)
        return CUDA_ERROR_INVALID_VALUE;
    struct fake_work work = {
        .kind = WORK_KERNEL,
        .timing = {.duration_ns = DEFAULT_KERNEL_NS},
        .name = function->name,
        .grid = {config->gridDimX, config->gridDimY, config->gridDimZ},
        .block = {config->blockDimX, config->blockDimY, config->blockDimZ},
        .shared_bytes = config->sharedMemBytes,
    };
    if (arguments)
        work.timing = *(const struct fake_kernel_timing *)arguments[0];
    if (tool_attached())
        tool_attached()->resource(CUPTI_CBID_RESOURCE_MODULE_PROFILED, context_current(), NULL);
    return gpu_submit(config->hStream, &work, 1);
}

static void report_sync(CUpti_ActivitySynchronizationType type, struct fake_place place)
{
    if (tool_attached())
        tool_attached()->sync(type, place, call_current());
}

/* Ruins every capture in the context, whichever thread began it. */
CUresult context_wait(CUcontext context)
{
    struct fake_place place;
    CUresult result = context_place(context, &place);
    if (result)
        return result;
    uint64_t idle_at = 0;
    pthread_mutex_lock(&model_lock);
    for (CUstream stream = context->streams; stream; stream = stream->next) {
        idle_at = later(idle_at, stream->busy_until);
        if (stream->capture) {
            ruin_locked(stream->capture);
            result = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
        }
    }
    pthread_mutex_unlock(&model_lock);
    if (!result)
        fake_wait_for_gpu(idle_at + WAKE_LATENCY_NS);
    return result;
}

CUresult context_synchronize(CUcontext context)
{
    counter_add(COUNT_CONTEXT_SYNCS);
    CUresult result = context_wait(context);
    if (!result) {
        struct fake_place place = {context->place.device, context->place.context, CUPTI_SYNCHRONIZATION_INVALID_VALUE};
        report_sync(CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_CONTEXT_SYNCHRONIZE, place);
    }
    return result;
}

static CUresult stream_idle_at(CUstream handle, uint64_t *idle_at, struct fake_place *place)
{
    CUstream stream;
    pthread_mutex_lock(&model_lock);
    CUresult result = stream_use_locked(handle, &stream, idle_at);
    if (!result && stream->capture) {
        ruin_locked(stream->capture);
        result = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    }
    if (!result)
        *place = stream->place;
    pthread_mutex_unlock(&model_lock);
    return result;
}

CUresult stream_synchronize(CUstream handle)
{
    uint64_t idle_at;
    struct fake_place place;
    counter_add(COUNT_STREAM_SYNCS);
    CUresult result = stream_idle_at(handle, &idle_at, &place);
    if (result)
        return result;
    fake_wait_for_gpu(idle_at + WAKE_LATENCY_NS);
    report_sync(CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_SYNCHRONIZE, place);
    return CUDA_SUCCESS;
}

CUresult stream_query(CUstream handle)
{
    uint64_t idle_at;
    struct fake_place place;
    CUresult result = stream_idle_at(handle, &idle_at, &place);
    return !result && idle_at > fake_now() ? CUDA_ERROR_NOT_READY : result;
}

CUresult event_record(CUevent event, CUstream handle)
{
    CUstream stream;
    uint64_t free_at;
    if (!event)
        return CUDA_ERROR_INVALID_HANDLE;
    pthread_mutex_lock(&model_lock);
    CUresult result = stream_use_locked(handle, &stream, &free_at);
    if (!result)
        *event = (struct CUevent_st){later(free_at, fake_now()), stream->place, stream->capture};
    pthread_mutex_unlock(&model_lock);
    return result;
}

static CUresult event_read(CUevent event, struct CUevent_st *copy)
{
    if (!event)
        return CUDA_ERROR_INVALID_HANDLE;
    pthread_mutex_lock(&model_lock);
    *copy = *event;
    if (event->capture && event->capture->is_capturing)
        ruin_locked(event->capture);
    pthread_mutex_unlock(&model_lock);
    return copy->capture ? CUDA_ERROR_CAPTURED_EVENT : CUDA_SUCCESS;
}

CUresult event_synchronize(CUevent event)
{
    struct CUevent_st recorded;
    counter_add(COUNT_EVENT_SYNCS);
    CUresult result = event_read(event, &recorded);
    if (result)
        return result;
    fake_wait_for_gpu(recorded.time + WAKE_LATENCY_NS);
    report_sync(CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_EVENT_SYNCHRONIZE, recorded.place);
    return CUDA_SUCCESS;
}

CUresult event_query(CUevent event)
{
    struct CUevent_st recorded;
    CUresult result = event_read(event, &recorded);
    return !result && recorded.time > fake_now() ? CUDA_ERROR_NOT_READY : result;
}

CUresult event_elapsed(float *milliseconds, CUevent start, CUevent end)
{
    CUresult result = event_query(start);
    if (!result)
        result = event_query(end);
    if (!result)
        *milliseconds = (float)(int64_t)(end->time - start->time) / 1e6f;
    return result;
}

/* A stream that waits for a captured event becomes part of that capture. Returns whether it did. */
static bool join_capture(CUstream handle, CUevent event)
{
    CUstream stream;
    pthread_mutex_lock(&model_lock);
    bool joins = event && event->capture && event->capture->is_capturing && !stream_find_locked(handle, &stream);
    if (joins)
        stream->capture = event->capture;
    pthread_mutex_unlock(&model_lock);
    return joins;
}

CUresult stream_wait_event(CUstream handle, CUevent event)
{
    if (join_capture(handle, event))
        return CUDA_SUCCESS;
    struct CUevent_st recorded;
    CUresult result = event_read(event, &recorded);
    if (result)
        return result;
    CUstream stream;
    uint64_t free_at;
    pthread_mutex_lock(&model_lock);
    result = stream_use_locked(handle, &stream, &free_at);
    if (!result)
        stream->busy_until = later(free_at, recorded.time);
    pthread_mutex_unlock(&model_lock);
    if (!result)
        report_sync(CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_WAIT_EVENT, stream->place);
    return result;
}

CUresult capture_begin(CUstream handle)
{
    CUstream stream;
    pthread_mutex_lock(&model_lock);
    CUresult result = stream_find_locked(handle, &stream);
    if (!result && stream == stream->context->legacy_stream)
        result = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (!result && stream->capture)
        result = CUDA_ERROR_ILLEGAL_STATE;
    if (!result) {
        stream->capture = fake_allocate(sizeof *stream->capture);
        stream->capture->is_capturing = true;
    }
    pthread_mutex_unlock(&model_lock);
    return result;
}

CUresult capture_end(CUstream handle, CUgraph *graph)
{
    CUstream stream;
    pthread_mutex_lock(&model_lock);
    CUresult result = stream_find_locked(handle, &stream);
    if (!result && !stream->capture)
        result = CUDA_ERROR_ILLEGAL_STATE;
    if (!result) {
        result = stream->capture->is_ruined ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
        *graph = result ? NULL : stream->capture;
        CUgraph capture = stream->capture;
        capture->is_capturing = false;
        for (CUstream member = stream->context->streams; member; member = member->next)
            member->capture = member->capture == capture ? NULL : member->capture;
    }
    pthread_mutex_unlock(&model_lock);
    return result;
}

CUresult capture_status(CUstream handle, CUstreamCaptureStatus *status)
{
    CUstream stream;
    pthread_mutex_lock(&model_lock);
    CUresult result = stream_find_locked(handle, &stream);
    bool is_legacy = !result && stream == stream->context->legacy_stream;
    for (CUstream other = is_legacy ? stream->context->streams : NULL; other; other = other->next)
        result = other->is_blocking && other->capture ? CUDA_ERROR_STREAM_CAPTURE_IMPLICIT : result;
    if (!result && !stream->capture)
        *status = CU_STREAM_CAPTURE_STATUS_NONE;
    else if (!result)
        *status = stream->capture->is_ruined ? CU_STREAM_CAPTURE_STATUS_INVALIDATED : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    pthread_mutex_unlock(&model_lock);
    return result;
}

static struct fake_work *copy_nodes(const struct fake_work *nodes, size_t count)
{
    struct fake_work *copy = fake_allocate(count * sizeof *copy);
    for (size_t i = 0; i < count; i++)
        copy[i] = nodes[i];
    return copy;
}

CUresult graph_instantiate(CUgraphExec *executable, CUgraph graph)
{
    static atomic_uint last_id;
    if (!graph)
        return CUDA_ERROR_INVALID_VALUE;
    uint32_t id = ++last_id;
    struct fake_work *nodes = copy_nodes(graph->nodes, graph->count);
    for (size_t i = 0; i < graph->count; i++) {
        nodes[i].graph = id;
        if (tool_attached()) {
            tool_attached()->node(CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, node_id(&nodes[i]), 0);
            tool_attached()->node(CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED, node_id(&nodes[i]), node_id(&graph->nodes[i]));
        }
    }
    *executable = fake_allocate(sizeof **executable);
    **executable = (struct CUgraphExec_st){nodes, graph->count};
    return CUDA_SUCCESS;
}

CUresult graph_launch(CUgraphExec executable, CUstream handle)
{
    if (!executable)
        return CUDA_ERROR_INVALID_VALUE;
    struct fake_work *nodes = copy_nodes(executable->nodes, executable->count);
    CUresult result = gpu_submit(handle, nodes, executable->count);
    free(nodes);
    return result;
}
