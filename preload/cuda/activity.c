#include "preload/cuda/activity.h"

#include "core/host_guard.h"
#include "core/log.h"
#include "core/write/storage.h"
#include "preload/cuda/activity_buffers.h"
#include "preload/cuda/activity_records.h"
#include "preload/cuda/call_state.h"
#include "preload/cuda/gpu_clock.h"
#include "preload/cuda/memory_changes.h"

#include <pthread.h>
#include <string.h>

#define SUSPICIOUS_LAUNCHES 4
#define PARKED_MAX 64

/* The first three are needed. */
static const CUpti_ActivityKind kinds[] = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
                                           CUPTI_ACTIVITY_KIND_MEMSET, CUPTI_ACTIVITY_KIND_MEMCPY2,
                                           CUPTI_ACTIVITY_KIND_MEMORY2};
#define NEEDED_KINDS 3

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* over the clock and the records; never held in a flush */
static CUpti_BuffersCallbackCompleteFunc guest_complete;
static uint64_t progress;
static bool is_closed, is_handed_over, has_had_drops, has_api_activity;

static struct guest_buffer {
    CUcontext context;
    uint32_t stream;
    uint8_t *memory;
    size_t size, valid_bytes;
} parked[PARKED_MAX];
static size_t parked_count;

static void lend_buffer(uint8_t **buffer, size_t *size, size_t *record_limit)
{
    *buffer = buffer_lend();
    *size = *buffer ? BUFFER_BYTES : 0;
    *record_limit = 0;
}

static void count_drops(void)
{
    size_t dropped = 0;
    if (cupti.ActivityGetNumDroppedRecords(NULL, 0, &dropped) == CUPTI_SUCCESS)
        loss_count(LOSS_GPU_DROPPED, (int64_t)dropped);
    has_had_drops |= dropped != 0;
}

static void take_records(uint8_t *buffer, size_t valid_bytes)
{
    gpu_clock_sample();
    CUpti_Activity *record = NULL;
    CUptiResult result;
    while ((result = cupti.ActivityGetNextRecord(buffer, valid_bytes, &record)) == CUPTI_SUCCESS)
        activity_record_take(record);
    __atomic_fetch_add(&progress, 1, __ATOMIC_RELAXED);
    activity_records_finish_buffer();
    if (result != CUPTI_ERROR_MAX_LIMIT_REACHED) /* an incomplete record, past which nothing can be read */
        loss_count(LOSS_GPU_DROPPED, 1);
}

/* CUPTI was running before it got the guest's clock, and may leave GPU work on its own, which the guest would drop. */
static void restamp_for_guest(const struct guest_buffer *buffer)
{
    GUARD_HOST();
    pthread_mutex_lock(&lock);
    gpu_clock_sample();
    for (CUpti_Activity *record = NULL;
         gpu_clock_is_guests() && buffer->valid_bytes &&
         cupti.ActivityGetNextRecord(buffer->memory, buffer->valid_bytes, &record) == CUPTI_SUCCESS;)
        activity_record_restamp(record);
    pthread_mutex_unlock(&lock);
}

static void give_to_guest(const struct guest_buffer *buffer)
{
    CUpti_BuffersCallbackCompleteFunc complete = __atomic_load_n(&guest_complete, __ATOMIC_ACQUIRE);
    restamp_for_guest(buffer);
    if (complete)
        complete(buffer->context, buffer->stream, buffer->memory, buffer->size, buffer->valid_bytes);
}

/* A guest's buffer waits for the guest's own flush: Kineto drops its records if it finds none out before that. */
static void take_buffer(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t valid_bytes)
{
    if (!buffer)
        return;
    GUARD_HOST();
    struct guest_buffer foreign = {context, stream, buffer, size, valid_bytes};
    bool is_own = buffer_is_lent(buffer);
    pthread_mutex_lock(&lock);
    if (valid_bytes && !activity_is_closed() && (is_own || !__atomic_load_n(&is_handed_over, __ATOMIC_RELAXED)))
        take_records(buffer, valid_bytes);
    bool is_parked = !is_own && parked_count < PARKED_MAX;
    if (is_parked)
        parked[parked_count++] = foreign;
    pthread_mutex_unlock(&lock);
    if (is_own)
        buffer_take_back(buffer);
    else if (!is_parked)
        give_to_guest(&foreign);
}

void activity_pass_buffer(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t valid_bytes)
{
    if (!buffer || buffer_is_lent(buffer))
        take_buffer(context, stream, buffer, size, valid_bytes);
    else
        give_to_guest(&(struct guest_buffer){context, stream, buffer, size, valid_bytes});
}

void activity_return_guest_buffers(void)
{
    struct guest_buffer buffers[PARKED_MAX];
    pthread_mutex_lock(&lock);
    size_t count = parked_count;
    memcpy(buffers, parked, count * sizeof *parked);
    parked_count = 0;
    pthread_mutex_unlock(&lock);
    for (size_t index = 0; index < count; index++)
        give_to_guest(&buffers[index]);
}

static void enable_if_possible(CUpti_ActivityKind kind, bool with_earlier_records)
{
    CUptiResult result = (with_earlier_records ? cupti.ActivityEnableAndDump : cupti.ActivityEnable)(kind);
    if (result != CUPTI_SUCCESS)
        log_debug("CUPTI gave %d for activity kind %d", result, kind);
}

/* NVIDIA's guide ties correlation ids to the API activities, which cost time; other clients get ids without them. */
static void enable_api_activity(void)
{
    __atomic_store_n(&has_api_activity, true, __ATOMIC_RELAXED);
    log_debug("kernels came without correlation ids: turning on CUPTI's API activities");
    enable_if_possible(CUPTI_ACTIVITY_KIND_RUNTIME, false);
    enable_if_possible(CUPTI_ACTIVITY_KIND_DRIVER, false);
}

static void sample_clock(void)
{
    pthread_mutex_lock(&lock);
    gpu_clock_sample();
    pthread_mutex_unlock(&lock);
}

bool activity_start(enum activity_occasion occasion)
{
    sample_clock();
    if (!cupti_check("cuptiActivityRegisterCallbacks", cupti.ActivityRegisterCallbacks(lend_buffer, take_buffer)))
        return false;
    if (occasion == AFTER_GUEST) /* so that no record of zprof's lands in its buffers */
        cupti.ActivityFlushAll(0);
    for (size_t index = 0; index < COUNT_OF(kinds); index++) {
        if (index >= NEEDED_KINDS)
            enable_if_possible(kinds[index], false);
        else if (!cupti_check("cuptiActivityEnable", cupti.ActivityEnable(kinds[index])))
            return false;
    }
    enable_if_possible(CUPTI_ACTIVITY_KIND_DEVICE, occasion != AT_CUDA_START);
    __atomic_store_n(&is_handed_over, false, __ATOMIC_RELAXED);
    return true;
}

bool activity_uses(CUpti_ActivityKind kind)
{
    for (size_t index = 0; index < COUNT_OF(kinds); index++) {
        if (kinds[index] == kind)
            return true;
    }
    return false;
}

bool activity_needs_throughout(CUpti_ActivityKind kind)
{
    return __atomic_load_n(&has_api_activity, __ATOMIC_RELAXED) &&
           (kind == CUPTI_ACTIVITY_KIND_RUNTIME || kind == CUPTI_ACTIVITY_KIND_DRIVER);
}

void activity_pause(void)
{
    for (size_t index = 0; index < COUNT_OF(kinds); index++)
        cupti.ActivityDisable(kinds[index]);
}

void activity_hand_over(CUpti_BuffersCallbackCompleteFunc complete)
{
    __atomic_store_n(&guest_complete, complete, __ATOMIC_RELEASE);
    __atomic_store_n(&is_handed_over, true, __ATOMIC_RELAXED);
}

void activity_follow_clock(CUpti_TimestampCallbackFunc clock)
{
    pthread_mutex_lock(&lock);
    gpu_clock_follow(clock);
    pthread_mutex_unlock(&lock);
}

uint64_t activity_place(uint64_t begin, uint64_t end, uint64_t *duration_ns)
{
    pthread_mutex_lock(&lock);
    uint64_t end_ns = gpu_clock_ns(end), tick = gpu_clock_tick(end_ns);
    *duration_ns = end_ns - gpu_clock_ns(begin);
    pthread_mutex_unlock(&lock);
    return tick;
}

void activity_check_last_launches(void)
{
    pthread_mutex_lock(&lock);
    uint32_t correlation;
    bool is_known = activity_records_newest_kernel(&correlation);
    pthread_mutex_unlock(&lock);
    if (is_known && !has_had_drops && !__atomic_load_n(&guest_complete, __ATOMIC_RELAXED) &&
        calls_count_launches_after(correlation) >= SUSPICIOUS_LAUNCHES)
        cupti_report_failure("CUPTI stopped giving records while launches went on, as when another profiler takes them",
                             "run without the other profiler");
}

/* Devices are described as the driver starts, to a client that was there before. It may have loaded zprof too late. */
static void ask_for_missing_devices(void)
{
    static bool has_asked;
    pthread_mutex_lock(&lock);
    bool are_missing = activity_records_lack_devices();
    pthread_mutex_unlock(&lock);
    if (!are_missing || has_asked)
        return;
    has_asked = true;
    enable_if_possible(CUPTI_ACTIVITY_KIND_DEVICE, true);
    cupti.ActivityFlushAll(0);
}

bool activity_collect(bool is_forced)
{
    if (__atomic_load_n(&is_handed_over, __ATOMIC_RELAXED) || activity_is_closed()) {
        sample_clock();
        return false;
    }
    CUptiResult result = cupti.ActivityFlushAll(is_forced ? CUPTI_ACTIVITY_FLAG_FLUSH_FORCED : 0);
    if (result == CUPTI_SUCCESS)
        ask_for_missing_devices();
    count_drops();
    pthread_mutex_lock(&lock);
    gpu_clock_sample();
    if (!__atomic_load_n(&is_closed, __ATOMIC_RELAXED))
        memory_changes_catch_up();
    bool lacks_ids = activity_records_lack_ids();
    pthread_mutex_unlock(&lock);
    if (lacks_ids && !__atomic_load_n(&has_api_activity, __ATOMIC_RELAXED))
        enable_api_activity();
    return cupti_check("cuptiActivityFlushAll", result);
}

bool activity_is_pending(void)
{
    return buffers_lent() && !activity_is_closed();
}

uint64_t activity_progress(void)
{
    return __atomic_load_n(&progress, __ATOMIC_RELAXED);
}

void activity_close(void)
{
    __atomic_store_n(&is_closed, true, __ATOMIC_RELAXED);
}

bool activity_is_closed(void)
{
    return __atomic_load_n(&is_closed, __ATOMIC_RELAXED);
}

void activity_end_context(CUcontext context)
{
    GUARD_HOST();
    uint32_t id;
    if (__atomic_load_n(&is_closed, __ATOMIC_RELAXED) || cupti.GetContextId(context, &id) != CUPTI_SUCCESS)
        return;
    pthread_mutex_lock(&lock);
    memory_changes_end_context(id);
    pthread_mutex_unlock(&lock);
}
