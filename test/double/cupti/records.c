/* Turns what the driver did into activity records, with the faults that were asked for. */
#include "test/double/cupti/profiler.h"

#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#define KERNEL_REGISTERS 32
#define KERNEL9_BYTES 208
#define UNKNOWN_RECORD_BYTES 72
#define LONG_TAIL_BYTES 32

size_t record_size(CUpti_ActivityKind kind)
{
    switch ((int)kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
        return FAKE_MAJOR >= 13 ? sizeof(CUpti_ActivityKernel10) : KERNEL9_BYTES;
    case CUPTI_ACTIVITY_KIND_MEMCPY:
        return sizeof(CUpti_ActivityMemcpy6);
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
        return sizeof(CUpti_ActivityMemcpyPtoP4);
    case CUPTI_ACTIVITY_KIND_MEMSET:
        return sizeof(CUpti_ActivityMemset4);
    case CUPTI_ACTIVITY_KIND_GRAPH_TRACE:
        return sizeof(CUpti_ActivityGraphTrace2);
    case CUPTI_ACTIVITY_KIND_MEMORY2:
        return sizeof(CUpti_ActivityMemory4);
    case CUPTI_ACTIVITY_KIND_DEVICE:
        return sizeof(CUpti_ActivityDevice5);
    case CUPTI_ACTIVITY_KIND_CONTEXT:
        return sizeof(CUpti_ActivityContext3);
    case CUPTI_ACTIVITY_KIND_SYNCHRONIZATION:
        return sizeof(CUpti_ActivitySynchronization2);
    case CUPTI_ACTIVITY_KIND_RUNTIME:
    case CUPTI_ACTIVITY_KIND_DRIVER:
        return sizeof(CUpti_ActivityAPI);
    case UNKNOWN_KIND:
        return UNKNOWN_RECORD_BYTES;
    default:
        return 0;
    }
}

size_t record_stride(CUpti_ActivityKind kind)
{
    size_t size = record_size(kind);
    return size && fake_settings()->long_records ? size + LONG_TAIL_BYTES : size;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t valid_bytes, CUpti_Activity **record)
{
    if (!buffer || !record)
        return CUPTI_ERROR_INVALID_PARAMETER;
    uint8_t *next = *record ? (uint8_t *)*record + record_stride((*record)->kind) : buffer;
    if (next >= buffer + valid_bytes)
        return CUPTI_ERROR_MAX_LIMIT_REACHED;
    if (!record_size(((CUpti_Activity *)next)->kind))
        return CUPTI_ERROR_INVALID_KIND;
    *record = (CUpti_Activity *)next;
    return CUPTI_SUCCESS;
}

/* Kernels, both kinds of copy and memsets keep their times at the same offsets. */
_Static_assert(offsetof(CUpti_ActivityKernel10, start) == offsetof(CUpti_ActivityMemcpy6, start) &&
                   offsetof(CUpti_ActivityKernel10, start) == offsetof(CUpti_ActivityMemcpyPtoP4, start) &&
                   offsetof(CUpti_ActivityKernel10, start) == offsetof(CUpti_ActivityMemset4, start),
               "GPU records differ");

static void set_times(struct record *record, uint64_t start, uint64_t end)
{
    if (record->kind == CUPTI_ACTIVITY_KIND_GRAPH_TRACE) {
        record->graph.start = start;
        record->graph.end = end;
    } else {
        record->kernel.start = start;
        record->kernel.end = end;
    }
}

void record_blank_unfinished(struct record *record, uint64_t now)
{
    uint64_t start = record->kind == CUPTI_ACTIVITY_KIND_GRAPH_TRACE ? record->graph.start : record->kernel.start;
    if (record->ends_at > now)
        set_times(record, record->starts_at > now ? 0 : start, 0);
}

static void stamp(struct record *record, uint64_t start, uint64_t end)
{
    bool is_stale = fake_settings()->stale_clock;
    uint64_t stamped = (is_stale ? activity_own_timestamp : activity_timestamp)(start) + fake_settings()->skew_ns;
    record->starts_at = start;
    record->ends_at = end;
    set_times(record, stamped, stamped + (is_stale ? end - start : activity_length(end - start)));
}

static void add_if_enabled(const struct record *record)
{
    if (activity_is_enabled(record->kind))
        buffers_add(record);
}

static uint32_t correlation_of(const struct fake_work *work)
{
    bool has_api_activity =
        activity_is_enabled(CUPTI_ACTIVITY_KIND_RUNTIME) || activity_is_enabled(CUPTI_ACTIVITY_KIND_DRIVER);
    return fake_settings()->ids_need_api_activity && !has_api_activity ? 0 : work->correlation;
}

#define PLACE_FIELDS(place) .deviceId = (place).device, .contextId = (place).context, .streamId = (place).stream
#define WORK_FIELDS(work)                                                                         \
    PLACE_FIELDS((work)->place), .correlationId = correlation_of(work), .graphId = (work)->graph, \
                                 .graphNodeId = (uint64_t)(work)->graph << 32 | (work)->node

static bool is_every(int64_t period, uint64_t number)
{
    return period > 0 && number % period == 0;
}

static void add_unknown_record(void)
{
    struct record record = {0};
    memset(&record.kernel, FAKE_POISON, sizeof record.kernel);
    record.kind = UNKNOWN_KIND;
    buffers_add(&record);
}

static void add_kernel(const struct fake_work *work)
{
    static atomic_uint_least64_t kernels;
    const struct fake_settings *settings = fake_settings();
    if (!activity_is_enabled(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL))
        return;
    uint64_t number = ++kernels;
    if (number == (uint64_t)settings->fatal)
        library_fail_fatally();
    struct record record = {.kernel = {
                                .kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                WORK_FIELDS(work),
                                .name = is_every(settings->null_names, number) ? NULL : work->name,
                                .gridX = work->grid[0],
                                .gridY = work->grid[1],
                                .gridZ = work->grid[2],
                                .blockX = work->block[0],
                                .blockY = work->block[1],
                                .blockZ = work->block[2],
                                .registersPerThread = KERNEL_REGISTERS,
                                .dynamicSharedMemory = work->shared_bytes,
                                .gridId = number,
                            }};
    stamp(&record, work->start, work->end);
    if (is_every(settings->reversed_times, number))
        set_times(&record, record.kernel.end, record.kernel.start);
    if (is_every(settings->zero_times, number))
        set_times(&record, 0, 0);
    if (settings->unknown_kinds)
        add_unknown_record();
    if (is_every(settings->drop, number))
        buffers_count_drop();
    else if (!is_every(settings->lose, number))
        buffers_add(&record);
}

static bool is_on_device(CUpti_ActivityMemoryKind kind)
{
    return kind == CUPTI_ACTIVITY_MEMORY_KIND_DEVICE || kind == CUPTI_ACTIVITY_MEMORY_KIND_MANAGED;
}

static CUpti_ActivityMemcpyKind copy_direction(const struct fake_work *work)
{
    if (!is_on_device(work->source_kind))
        return is_on_device(work->target_kind) ? CUPTI_ACTIVITY_MEMCPY_KIND_HTOD : CUPTI_ACTIVITY_MEMCPY_KIND_HTOH;
    if (!is_on_device(work->target_kind))
        return CUPTI_ACTIVITY_MEMCPY_KIND_DTOH;
    return work->source.device == work->target.device ? CUPTI_ACTIVITY_MEMCPY_KIND_DTOD
                                                      : CUPTI_ACTIVITY_MEMCPY_KIND_PTOP;
}

#define COPY_FIELDS(work)                                                                \
    WORK_FIELDS(work), .copyKind = copy_direction(work), .srcKind = (work)->source_kind, \
                       .dstKind = (work)->target_kind, .bytes = (work)->bytes,           \
                       .flags = (work)->is_async ? CUPTI_ACTIVITY_FLAG_MEMCPY_ASYNC : 0

static void add_copy(const struct fake_work *work)
{
    struct record record = {0};
    if (copy_direction(work) == CUPTI_ACTIVITY_MEMCPY_KIND_PTOP)
        record.peer_copy = (CUpti_ActivityMemcpyPtoP4){
            .kind = CUPTI_ACTIVITY_KIND_MEMCPY2,
            COPY_FIELDS(work),
            .srcDeviceId = work->source.device,
            .srcContextId = work->source.context,
            .dstDeviceId = work->target.device,
            .dstContextId = work->target.context,
        };
    else
        record.copy = (CUpti_ActivityMemcpy6){
            .kind = CUPTI_ACTIVITY_KIND_MEMCPY,
            COPY_FIELDS(work),
            .runtimeCorrelationId = work->runtime_correlation,
            .copyCount = 1,
        };
    stamp(&record, work->start, work->end);
    add_if_enabled(&record);
}

static void add_memset(const struct fake_work *work)
{
    struct record record = {.set = {
                                .kind = CUPTI_ACTIVITY_KIND_MEMSET,
                                WORK_FIELDS(work),
                                .value = work->value,
                                .bytes = work->bytes,
                                .memoryKind = work->target_kind,
                                .flags = work->is_async ? CUPTI_ACTIVITY_FLAG_MEMSET_ASYNC : 0,
                            }};
    stamp(&record, work->start, work->end);
    add_if_enabled(&record);
}

static void add_graph(const struct fake_work *first, const struct fake_work *last)
{
    struct record record = {.graph = {
                                .kind = CUPTI_ACTIVITY_KIND_GRAPH_TRACE,
                                PLACE_FIELDS(first->place),
                                .correlationId = correlation_of(first),
                                .graphId = first->graph,
                            }};
    stamp(&record, first->start, last->end);
    buffers_add(&record);
}

void records_work(const struct fake_work *work, size_t count)
{
    static void (*const add[])(const struct fake_work *) = {
        [WORK_KERNEL] = add_kernel, [WORK_COPY] = add_copy, [WORK_MEMSET] = add_memset};
    if (work->graph && activity_is_enabled(CUPTI_ACTIVITY_KIND_GRAPH_TRACE))
        add_graph(work, &work[count - 1]);
    else if (!work->graph || activity_traces_graph(work->graph))
        for (size_t i = 0; i < count; i++)
            add[work[i].kind](&work[i]);
    if (fake_settings()->early_records)
        buffers_deliver_early();
}

void records_memory(const struct fake_allocation *allocation, CUpti_ActivityMemoryOperationType operation,
                    bool is_async, uint32_t correlation)
{
    struct record record = {.memory = {
                                .kind = CUPTI_ACTIVITY_KIND_MEMORY2,
                                PLACE_FIELDS(allocation->place),
                                .memoryOperationType = operation,
                                .memoryKind = allocation->kind,
                                .correlationId = correlation,
                                .address = (uintptr_t)allocation->address,
                                .bytes = allocation->bytes,
                                .timestamp = activity_timestamp(fake_now()),
                                .processId = getpid(),
                                .isAsync = is_async,
                            }};
    if (!is_async)
        record.memory.streamId = CUPTI_INVALID_STREAM_ID;
    add_if_enabled(&record);
}

void records_sync(CUpti_ActivitySynchronizationType type, struct fake_place place, const struct fake_call *call)
{
    struct record record = {.sync = {
                                .kind = CUPTI_ACTIVITY_KIND_SYNCHRONIZATION,
                                .type = type,
                                .start = activity_timestamp(call->start),
                                .end = activity_timestamp(fake_now()),
                                .correlationId = call->correlation,
                                .contextId = place.context,
                                .streamId = place.stream,
                            }};
    add_if_enabled(&record);
}

void records_call(const struct fake_call *call)
{
    if (!activity_traces_call(call))
        return;
    bool is_runtime = call->domain == CUPTI_CB_DOMAIN_RUNTIME_API;
    struct record record = {.call = {
                                .kind = is_runtime ? CUPTI_ACTIVITY_KIND_RUNTIME : CUPTI_ACTIVITY_KIND_DRIVER,
                                .cbid = call->cbid,
                                .start = activity_timestamp(call->start),
                                .end = activity_timestamp(fake_now()),
                                .processId = getpid(),
                                .threadId = activity_thread_id(),
                                .correlationId = call->correlation,
                                .returnValue = call->result,
                            }};
    buffers_add(&record);
}

void records_devices(void)
{
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the client frees each name.
    for (int id = 0; id < fake_settings()->devices && activity_is_enabled(CUPTI_ACTIVITY_KIND_DEVICE); id++) {
        struct record record = {.device = {
                                    .kind = CUPTI_ACTIVITY_KIND_DEVICE,
                                    .id = id,
                                    .name = strdup(FAKE_DEVICE_NAME),
                                    .uuid = {{id + 1}},
                                    .isCudaVisible = 1,
                                    .globalMemorySize = FAKE_DEVICE_BYTES,
                                    .computeCapabilityMajor = FAKE_COMPUTE_MAJOR,
                                    .numMultiprocessors = FAKE_MULTIPROCESSORS,
                                    .numThreadsPerWarp = 32,
                                    .coreClockRate = 1000000,
                                    .maxThreadsPerBlock = 1024,
                                    .maxWarpsPerMultiprocessor = 64,
                                    .maxRegistersPerBlock = 65536,
                                    .maxRegistersPerMultiprocessor = 65536,
                                    .maxSharedMemoryPerBlock = 49152,
                                    .maxSharedMemoryPerMultiprocessor = 65536,
                                }};
        buffers_add(&record);
    }
}

void records_context(CUcontext context)
{
    struct fake_place place;
    if (bridge->context_place(context, &place))
        return;
    struct record record = {.context = {
                                .kind = CUPTI_ACTIVITY_KIND_CONTEXT,
                                .contextId = place.context,
                                .deviceId = place.device,
                                .computeApiKind = CUPTI_ACTIVITY_COMPUTE_API_CUDA,
                                .nullStreamId = FAKE_LEGACY_STREAM_ID,
                            }};
    add_if_enabled(&record);
}
