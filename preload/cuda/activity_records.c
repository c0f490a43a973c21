/* Reads only fields that lie at the same place in every version of a record since CUDA 12.0;
 * test/cuda/test_cupti_layouts.py checks each one that is read here against NVIDIA's headers. */
#include "preload/cuda/activity_records.h"

#include "core/containers.h"
#include "core/text.h"
#include "core/write/gpu_stream.h"
#include "core/write/names.h"
#include "core/write/storage.h"
#include "preload/cuda/call_state.h"
#include "preload/cuda/gpu_clock.h"
#include "preload/cuda/memory_changes.h"
#include "preload/cuda/used_gpus.h"

#include <jansson.h>
#include <string.h>

#define BATCH_SIZE 64
#define NAME_SLOTS 256

static bool saw_kernel, saw_kernel_id, saw_work, saw_device;
static uint32_t newest_kernel;

/* These last for one buffer: afterwards, the address of a name may be another's. */
static struct gpu_work batch[BATCH_SIZE];
static size_t batch_count;
static struct known_name {
    const char *text;
    name_id id;
} known_names[NAME_SLOTS];

static void write_batch(void)
{
    gpu_stream_write_works(batch, batch_count);
    batch_count = 0;
}

void activity_records_finish_buffer(void)
{
    write_batch();
    memset(known_names, 0, sizeof known_names);
}

static name_id name_of_kernel(const char *mangled)
{
    if (!mangled)
        return name_of_text("(unnamed kernel)");
    struct known_name *known = &known_names[(uintptr_t)mangled * UINT64_C(0x9e3779b97f4a7c15) >> 56];
    if (known->text != mangled)
        *known = (struct known_name){mangled, name_of_symbol(mangled)};
    return known->id;
}

static enum memory_kind memory_kind_of(unsigned kind)
{
    static const uint8_t kinds[] = {
        [CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE] = MEMORY_PAGEABLE,
        [CUPTI_ACTIVITY_MEMORY_KIND_PINNED] = MEMORY_PINNED,
        [CUPTI_ACTIVITY_MEMORY_KIND_DEVICE] = MEMORY_DEVICE,
        [CUPTI_ACTIVITY_MEMORY_KIND_ARRAY] = MEMORY_DEVICE,
        [CUPTI_ACTIVITY_MEMORY_KIND_MANAGED] = MEMORY_MANAGED,
        [CUPTI_ACTIVITY_MEMORY_KIND_DEVICE_STATIC] = MEMORY_DEVICE,
        [CUPTI_ACTIVITY_MEMORY_KIND_MANAGED_STATIC] = MEMORY_MANAGED,
    };
    return kind < COUNT_OF(kinds) ? kinds[kind] : MEMORY_UNKNOWN;
}

static enum copy_direction direction_of(unsigned kind)
{
    static const uint8_t directions[] = {
        [CUPTI_ACTIVITY_MEMCPY_KIND_UNKNOWN] = COPY_UNKNOWN, [CUPTI_ACTIVITY_MEMCPY_KIND_HTOD] = COPY_HTOD,
        [CUPTI_ACTIVITY_MEMCPY_KIND_DTOH] = COPY_DTOH,       [CUPTI_ACTIVITY_MEMCPY_KIND_HTOA] = COPY_HTOD,
        [CUPTI_ACTIVITY_MEMCPY_KIND_ATOH] = COPY_DTOH,       [CUPTI_ACTIVITY_MEMCPY_KIND_ATOA] = COPY_DTOD,
        [CUPTI_ACTIVITY_MEMCPY_KIND_ATOD] = COPY_DTOD,       [CUPTI_ACTIVITY_MEMCPY_KIND_DTOA] = COPY_DTOD,
        [CUPTI_ACTIVITY_MEMCPY_KIND_DTOD] = COPY_DTOD,       [CUPTI_ACTIVITY_MEMCPY_KIND_HTOH] = COPY_HTOH,
        [CUPTI_ACTIVITY_MEMCPY_KIND_PTOP] = COPY_PTOP,
    };
    return kind < COUNT_OF(directions) ? directions[kind] : COPY_UNKNOWN;
}

HOT_INLINE void write_work(struct gpu_work *work, uint64_t end)
{
    saw_work = true;
    used_gpus_add(work->device);
    if (!call_was_in_window(work->correlation))
        return;
    uint64_t end_ns = gpu_clock_ns(end);
    work->own_begin_ns = gpu_clock_ns(work->own_begin_ns);
    work->begin_tick = gpu_clock_tick(work->own_begin_ns);
    work->duration_ns = end_ns - work->own_begin_ns;
    if (!work->begin_tick || end_ns < work->own_begin_ns ||
        (work->duration_ns > NS_PER_SECOND && !gpu_clock_tick(end_ns))) {
        loss_count(LOSS_GPU_BAD_TIMES, 1);
        return;
    }
    batch[batch_count++] = *work;
    if (batch_count == BATCH_SIZE)
        write_batch();
}

#define WORK_FIELDS(work)                                                                            \
    .own_begin_ns = (work)->start, .correlation = (work)->correlationId, .device = (work)->deviceId, \
    .context = (work)->contextId, .stream = (work)->streamId, .graph = (work)->graphId,              \
    .graph_node = (work)->graphNodeId
#define COPY_FIELDS(copy)                                                                  \
    .kind = GPU_COPY, .bytes = (copy)->bytes, .direction = direction_of((copy)->copyKind), \
    .source_kind = memory_kind_of((copy)->srcKind), .destination_kind = memory_kind_of((copy)->dstKind)

static void take_kernel(const CUpti_ActivityKernel10 *kernel)
{
    struct gpu_work work = {
        WORK_FIELDS(kernel),
        .kind = GPU_KERNEL,
        .kernel = name_of_kernel(kernel->name),
        .bytes = (uint64_t)kernel->staticSharedMemory + kernel->dynamicSharedMemory,
        .registers = kernel->registersPerThread,
        .grid = {kernel->gridX, kernel->gridY, kernel->gridZ},
        .block = {kernel->blockX, kernel->blockY, kernel->blockZ},
    };
    if (!saw_kernel_id || (int32_t)(work.correlation - newest_kernel) > 0)
        newest_kernel = work.correlation;
    saw_kernel = true;
    saw_kernel_id |= work.correlation != 0;
    write_work(&work, kernel->end);
}

static void take_copy(const CUpti_ActivityMemcpy6 *copy)
{
    struct gpu_work work = {WORK_FIELDS(copy), COPY_FIELDS(copy)};
    work.source_device = work.destination_device = work.device;
    write_work(&work, copy->end);
}

static void take_peer_copy(const CUpti_ActivityMemcpyPtoP4 *copy)
{
    struct gpu_work work = {WORK_FIELDS(copy), COPY_FIELDS(copy), .source_device = copy->srcDeviceId,
                            .destination_device = copy->dstDeviceId};
    write_work(&work, copy->end);
}

static void take_memset(const CUpti_ActivityMemset4 *set)
{
    struct gpu_work work = {WORK_FIELDS(set), .kind = GPU_MEMSET, .bytes = set->bytes,
                            .destination_kind = memory_kind_of(set->memoryKind)};
    write_work(&work, set->end);
}

static void take_memory(const CUpti_ActivityMemory4 *memory)
{
    struct gpu_memory change = {
        .tick = gpu_clock_tick(gpu_clock_ns(memory->timestamp)),
        .address = memory->address,
        .bytes = memory->bytes,
        .correlation = memory->correlationId,
        .device = memory->deviceId,
        .context = memory->contextId,
        .kind = memory_kind_of(memory->memoryKind),
        .is_release = memory->memoryOperationType == CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE,
    };
    if (change.tick)
        memory_changes_add(&change, call_was_in_window(change.correlation));
    else
        loss_count(LOSS_GPU_BAD_TIMES, 1);
}

/* Whether the name is the client's to free differs between versions, so it is left. */
static int take_device(void *record)
{
    const CUpti_ActivityDevice5 *device = record;
    if (!device->isCudaVisible)
        return 0;
    char *name = text_copy_valid(device->name ? device->name : "");
    json_t *properties = json_pack(
        "{si ss sI si si si si si si si si si si}", "id", device->id, "name", name, "totalGlobalMem",
        (json_int_t)device->globalMemorySize, "computeMajor", device->computeCapabilityMajor, "computeMinor",
        device->computeCapabilityMinor, "maxThreadsPerBlock", device->maxThreadsPerBlock, "maxThreadsPerMultiprocessor",
        device->maxWarpsPerMultiprocessor * device->numThreadsPerWarp, "regsPerBlock", device->maxRegistersPerBlock,
        "regsPerMultiprocessor", device->maxRegistersPerMultiprocessor, "warpSize", device->numThreadsPerWarp,
        "sharedMemPerBlock", device->maxSharedMemoryPerBlock, "sharedMemPerMultiprocessor",
        device->maxSharedMemoryPerMultiprocessor, "numSms", device->numMultiprocessors);
    char *text = memory_checked(json_dumps(properties, JSON_COMPACT));
    fact_set(FACT_DEVICE, device->id, text);
    free(text);
    json_decref(properties);
    free(name);
    return 0;
}

void activity_record_take(const CUpti_Activity *record)
{
    switch (record->kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
        take_kernel((const void *)record);
        break;
    case CUPTI_ACTIVITY_KIND_MEMCPY:
        take_copy((const void *)record);
        break;
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
        take_peer_copy((const void *)record);
        break;
    case CUPTI_ACTIVITY_KIND_MEMSET:
        take_memset((const void *)record);
        break;
    case CUPTI_ACTIVITY_KIND_MEMORY2:
        take_memory((const void *)record);
        break;
    case CUPTI_ACTIVITY_KIND_DEVICE:
        saw_device = true;
        memory_guarded(take_device, (void *)record);
        break;
    default:
        break;
    }
}

#define RESTAMP(type)                                                          \
    (((type *)record)->start = gpu_clock_guest_units(((type *)record)->start), \
     ((type *)record)->end = gpu_clock_guest_units(((type *)record)->end))

void activity_record_restamp(CUpti_Activity *record)
{
    if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL || record->kind == CUPTI_ACTIVITY_KIND_KERNEL)
        RESTAMP(CUpti_ActivityKernel10);
    else if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY)
        RESTAMP(CUpti_ActivityMemcpy6);
    else if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY2)
        RESTAMP(CUpti_ActivityMemcpyPtoP4);
    else if (record->kind == CUPTI_ACTIVITY_KIND_MEMSET)
        RESTAMP(CUpti_ActivityMemset4);
}

bool activity_records_lack_devices(void)
{
    return saw_work && !saw_device;
}

bool activity_records_lack_ids(void)
{
    return saw_kernel && !saw_kernel_id;
}

bool activity_records_newest_kernel(uint32_t *correlation)
{
    *correlation = newest_kernel;
    return !activity_records_lack_ids();
}
