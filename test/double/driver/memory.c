/* Allocations, copies and memsets. Copies move no data, and device memory faults when the host touches it. */
#include "test/double/driver/driver.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define TRANSFER_FIXED_NS 1000
#define TRANSFER_BYTES_PER_NS 16

static struct fake_allocation *allocations;

static size_t device_bytes_used_locked(uint32_t device)
{
    size_t used = 0;
    for (const struct fake_allocation *allocation = allocations; allocation; allocation = allocation->next)
        if (allocation->kind == CUPTI_ACTIVITY_MEMORY_KIND_DEVICE && allocation->place.device == device)
            used += allocation->bytes;
    return used;
}

CUresult memory_info(size_t *free_bytes, size_t *total_bytes)
{
    struct fake_place place;
    CUresult result = context_place(context_current(), &place);
    if (result)
        return result;
    pthread_mutex_lock(&model_lock);
    *free_bytes = FAKE_DEVICE_BYTES - device_bytes_used_locked(place.device);
    pthread_mutex_unlock(&model_lock);
    *total_bytes = FAKE_DEVICE_BYTES;
    return CUDA_SUCCESS;
}

static void report(const struct fake_allocation *allocation, CUpti_ActivityMemoryOperationType operation, bool is_async)
{
    if (tool_attached())
        tool_attached()->memory(allocation, operation, is_async, call_current()->correlation);
}

CUresult memory_allocate(void *address_out, size_t bytes, CUpti_ActivityMemoryKind kind, CUstream stream)
{
    struct fake_allocation made = {.bytes = bytes, .kind = kind};
    size_t free_bytes, total_bytes;
    CUresult result = memory_info(&free_bytes, &total_bytes);
    if (!result)
        result = stream_place(NULL, stream, &made.place);
    if (result || !bytes)
        return result ? result : CUDA_ERROR_INVALID_VALUE;

    bool is_device = kind == CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
    if (is_device && bytes > free_bytes)
        return CUDA_ERROR_OUT_OF_MEMORY;
    int protection = is_device ? PROT_NONE : PROT_READ | PROT_WRITE;
    made.address = mmap(NULL, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (made.address == MAP_FAILED)
        return CUDA_ERROR_OUT_OF_MEMORY;

    struct fake_allocation *kept = fake_allocate(sizeof *kept);
    pthread_mutex_lock(&model_lock);
    *kept = made;
    kept->next = allocations;
    allocations = kept;
    pthread_mutex_unlock(&model_lock);
    memcpy(address_out, &made.address, sizeof made.address);
    report(&made, CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION, stream != NULL);
    return CUDA_SUCCESS;
}

static void release(struct fake_allocation *allocation)
{
    munmap(allocation->address, allocation->bytes);
    free(allocation);
}

CUresult memory_free(void *address, CUstream stream)
{
    CUresult result = stream ? CUDA_SUCCESS : context_wait(context_current());
    if (result)
        return result;
    pthread_mutex_lock(&model_lock);
    struct fake_allocation **link = &allocations;
    while (*link && (*link)->address != address)
        link = &(*link)->next;
    struct fake_allocation *allocation = *link;
    if (allocation)
        *link = allocation->next;
    pthread_mutex_unlock(&model_lock);
    if (!allocation)
        return CUDA_ERROR_INVALID_VALUE;
    report(allocation, CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE, stream != NULL);
    release(allocation);
    return CUDA_SUCCESS;
}

void memory_forget_context_locked(uint32_t context_id)
{
    for (struct fake_allocation **link = &allocations; *link;) {
        struct fake_allocation *allocation = *link;
        if (allocation->place.context == context_id) {
            *link = allocation->next;
            release(allocation);
        } else {
            link = &allocation->next;
        }
    }
}

static CUpti_ActivityMemoryKind locate(const void *address, struct fake_place *place)
{
    CUpti_ActivityMemoryKind kind = CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE;
    pthread_mutex_lock(&model_lock);
    for (const struct fake_allocation *allocation = allocations; allocation; allocation = allocation->next) {
        if ((uintptr_t)address - (uintptr_t)allocation->address < allocation->bytes) {
            kind = allocation->kind;
            *place = allocation->place;
        }
    }
    pthread_mutex_unlock(&model_lock);
    return kind;
}

static struct fake_work transfer(enum fake_work_kind kind, const void *target, size_t bytes, bool is_async)
{
    struct fake_work work = {.kind = kind, .bytes = bytes, .is_async = is_async};
    work.timing.duration_ns = TRANSFER_FIXED_NS + bytes / TRANSFER_BYTES_PER_NS;
    work.target_kind = locate(target, &work.target);
    return work;
}

#define LAST_PART_NS 1000

CUresult memory_copy(const void *target, const void *source, size_t bytes, CUstream stream, bool is_async)
{
    if (!bytes)
        return CUDA_SUCCESS;
    if (!target || !source)
        return CUDA_ERROR_INVALID_VALUE;
    struct fake_work work = transfer(WORK_COPY, target, bytes, is_async);
    work.source_kind = locate(source, &work.source);
    CUresult result = gpu_submit(stream, &work, 1);
    /* As in real recordings: no copy within a device waits, and a pageable upload returns once its last part is staged.
     */
    bool is_to_device = work.target_kind == CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
    bool waits = is_to_device ? !is_async && work.source_kind != CUPTI_ACTIVITY_MEMORY_KIND_DEVICE
                              : !is_async || work.target_kind == CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE;
    if (!result && waits)
        fake_wait_for_gpu(work.end -
                          (is_to_device && work.source_kind == CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE ? LAST_PART_NS : 0));
    return result;
}

CUresult memory_set(const void *target, unsigned value, size_t bytes, CUstream stream, bool is_async)
{
    struct fake_work work = transfer(WORK_MEMSET, target, bytes, is_async);
    work.value = value;
    if (work.target_kind == CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE)
        return CUDA_ERROR_INVALID_VALUE;
    return bytes ? gpu_submit(stream, &work, 1) : CUDA_SUCCESS;
}
