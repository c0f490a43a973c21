#include "preload/cuda/activity.h"

#include "core/files.h"
#include "core/log.h"
#include "core/shield.h"
#include "core/write/storage.h"
#include "preload/cuda/activity_records.h"
#include "preload/cuda/gpu_clock.h"
#include "preload/cuda/memory_changes.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>

/* Small, since a buffer is withheld while any of its work runs, and a killed run loses what is withheld. */
#define BUFFER_BYTES MIB

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* over the clock and the records; never held in a flush */
static unsigned buffers_lent;
static uint64_t records_taken;
static bool is_closed;

static void lend_buffer(uint8_t **buffer, size_t *size, size_t *record_limit)
{
    int saved_errno = errno;
    *buffer = pages_allocate(BUFFER_BYTES);
    *size = *buffer ? BUFFER_BYTES : 0;
    *record_limit = 0;
    __atomic_fetch_add(&buffers_lent, *buffer != NULL, __ATOMIC_RELAXED);
    errno = saved_errno;
}

static void count_drops(void)
{
    size_t dropped = 0;
    if (cupti.ActivityGetNumDroppedRecords(NULL, 0, &dropped) == CUPTI_SUCCESS)
        loss_count(LOSS_GPU_DROPPED, (int64_t)dropped);
}

static void take_records(uint8_t *buffer, size_t valid_bytes)
{
    gpu_clock_sample();
    CUpti_Activity *record = NULL;
    CUptiResult result;
    while ((result = cupti.ActivityGetNextRecord(buffer, valid_bytes, &record)) == CUPTI_SUCCESS) {
        activity_record_take(record);
        __atomic_fetch_add(&records_taken, 1, __ATOMIC_RELAXED);
    }
    if (result != CUPTI_ERROR_MAX_LIMIT_REACHED) /* an incomplete record, past which nothing can be read */
        loss_count(LOSS_GPU_DROPPED, 1);
}

static void take_buffer(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t valid_bytes)
{
    (void)context, (void)stream, (void)size;
    if (!buffer)
        return;
    SHIELD_HOST();
    pthread_mutex_lock(&lock);
    if (valid_bytes && !__atomic_load_n(&is_closed, __ATOMIC_RELAXED))
        take_records(buffer, valid_bytes);
    pthread_mutex_unlock(&lock);
    munmap(buffer, BUFFER_BYTES);
    __atomic_fetch_sub(&buffers_lent, 1, __ATOMIC_RELAXED);
}

static void enable_if_possible(CUpti_ActivityKind kind, bool with_earlier_records)
{
    CUptiResult result = (with_earlier_records ? cupti.ActivityEnableAndDump : cupti.ActivityEnable)(kind);
    if (result != CUPTI_SUCCESS)
        log_debug("CUPTI gave %d for activity kind %d", result, kind);
}

bool activity_start(bool cuda_has_started)
{
    gpu_clock_sample();
    /* Fresh pages are zeroed already, which saves the launching thread a megabyte of stores. */
    cupti.ActivitySetAttribute(CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER, &(size_t){sizeof(uint8_t)},
                               &(uint8_t){true});
    if (!cupti_check("cuptiActivityRegisterCallbacks", cupti.ActivityRegisterCallbacks(lend_buffer, take_buffer)))
        return false;
    static const CUpti_ActivityKind work[] = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
                                              CUPTI_ACTIVITY_KIND_MEMSET};
    for (size_t index = 0; index < COUNT_OF(work); index++) {
        if (!cupti_check("cuptiActivityEnable", cupti.ActivityEnable(work[index])))
            return false;
    }
    enable_if_possible(CUPTI_ACTIVITY_KIND_MEMCPY2, false);
    enable_if_possible(CUPTI_ACTIVITY_KIND_MEMORY2, false);
    enable_if_possible(CUPTI_ACTIVITY_KIND_DEVICE, cuda_has_started);
    return true;
}

/* NVIDIA's guide ties correlation ids to the API activities, which cost time; other clients get ids without them. */
static void enable_api_activity(void)
{
    static bool is_enabled;
    if (is_enabled)
        return;
    is_enabled = true;
    log_debug("kernels came without correlation ids: turning on CUPTI's API activities");
    enable_if_possible(CUPTI_ACTIVITY_KIND_RUNTIME, false);
    enable_if_possible(CUPTI_ACTIVITY_KIND_DRIVER, false);
}

bool activity_collect(bool is_forced)
{
    CUptiResult result = cupti.ActivityFlushAll(is_forced ? CUPTI_ACTIVITY_FLAG_FLUSH_FORCED : 0);
    count_drops();
    pthread_mutex_lock(&lock);
    gpu_clock_sample();
    if (!__atomic_load_n(&is_closed, __ATOMIC_RELAXED))
        memory_changes_catch_up();
    bool lacks_ids = activity_records_lack_ids();
    pthread_mutex_unlock(&lock);
    if (lacks_ids)
        enable_api_activity();
    return cupti_check("cuptiActivityFlushAll", result);
}

bool activity_is_pending(void)
{
    return __atomic_load_n(&buffers_lent, __ATOMIC_RELAXED);
}

uint64_t activity_progress(void)
{
    return __atomic_load_n(&records_taken, __ATOMIC_RELAXED);
}

void activity_close(void)
{
    __atomic_store_n(&is_closed, true, __ATOMIC_RELAXED);
}

void activity_end_context(CUcontext context)
{
    SHIELD_HOST();
    uint32_t id;
    if (__atomic_load_n(&is_closed, __ATOMIC_RELAXED) || cupti.GetContextId(context, &id) != CUPTI_SUCCESS)
        return;
    pthread_mutex_lock(&lock);
    memory_changes_end_context(id);
    pthread_mutex_unlock(&lock);
}
