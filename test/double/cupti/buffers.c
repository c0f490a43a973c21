/* The client's buffers: requests, the worker thread, and the three ways to flush. Records are kept aside and written
 * into the client's memory only on delivery, which lets them be shuffled and their unfinished times blanked. */
#include "test/double/cupti/profiler.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define UNSET_SIZE ((size_t)0xa5a5a5a5a5a5a5a5)
#define INVALID_RECORD_BYTES sizeof(CUpti_ActivityKernel10)
#define WORKER_IDLE_POLLS 1000
#define PAGE_BYTES 4096
#define NAME_SLOTS 64
#define NAME_BYTES 512

struct buffer {
    struct buffer *next;
    pid_t thread; /* 0 when all threads share it */
    uint8_t *memory;
    size_t size, used, max_records;
    struct record *records;
    size_t count, capacity;
    uint64_t finished_at;
    bool is_full;
};

static _Atomic(CUpti_BuffersCallbackRequestFunc) request_callback;
static _Atomic(CUpti_BuffersCallbackCompleteFunc) complete_callback;
static atomic_size_t dropped;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t delivery_ends = PTHREAD_COND_INITIALIZER;
static struct buffer *buffers; /* oldest first */
static int deliveries_running;
static bool has_worker;
static uint64_t period_ns;

bool buffers_have_callbacks(void)
{
    return request_callback != NULL;
}

void buffers_count_drop(void)
{
    dropped++;
}

static bool is_zeroed(const uint8_t *memory, size_t size)
{
    return memory[0] == 0 && memcmp(memory, memory + 1, size - 1) == 0;
}

static void check_offer_locked(const struct buffer *offer)
{
    if ((uintptr_t)offer->memory == UNSET_SIZE)
        fake_abort("the request callback did not set the buffer");
    if (!offer->memory)
        return;
    if (offer->size == UNSET_SIZE || offer->max_records == UNSET_SIZE)
        fake_abort("the request callback did not set the %s", offer->size == UNSET_SIZE ? "size" : "record limit");
    if ((uintptr_t)offer->memory % 8)
        fake_abort("a buffer is not aligned to 8 bytes");
    for (const struct buffer *buffer = buffers; buffer; buffer = buffer->next)
        if (buffer->memory == offer->memory)
            fake_abort("a buffer was handed over while still in use");
    bool is_promised_zero = activity_flag(CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER);
    if (is_promised_zero && offer->size && !is_zeroed(offer->memory, offer->size))
        fake_abort("a buffer that was promised zeroed is not");
}

static struct buffer *request_locked(pid_t thread)
{
    struct buffer offer = {
        .thread = thread, .memory = (uint8_t *)UNSET_SIZE, .size = UNSET_SIZE, .max_records = UNSET_SIZE};
    enum fake_scope previous = bridge->swap_scope(SCOPE_BUFFER_CALLBACK);
    uint64_t start = stopwatch_start(PART_BUFFERS);
    request_callback(&offer.memory, &offer.size, &offer.max_records);
    /* CUPTI zeroes a buffer unless it is promised zeroed. Either way, the launching thread takes its page faults. */
    bool is_promised_zero = activity_flag(CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER);
    for (size_t offset = 0; start && offer.memory && offset < offer.size; offset += PAGE_BYTES)
        memset(offer.memory + offset, 0, is_promised_zero ? 1 : PAGE_BYTES);
    stopwatch_stop(PART_BUFFERS, start);
    bridge->swap_scope(previous);
    check_offer_locked(&offer);
    if (!offer.memory || !offer.size)
        return NULL;

    size_t limit = fake_settings()->buffer_records;
    if (limit && (!offer.max_records || limit < offer.max_records))
        offer.max_records = limit;
    offer.used = fake_settings()->invalid_record ? INVALID_RECORD_BYTES : 0;
    struct buffer **end = &buffers;
    while (*end)
        end = &(*end)->next;
    *end = fake_allocate(sizeof offer);
    **end = offer;
    return *end;
}

static struct buffer *open_buffer_locked(pid_t thread)
{
    struct buffer *buffer = buffers;
    while (buffer && (buffer->is_full || buffer->thread != thread))
        buffer = buffer->next;
    return buffer;
}

static pid_t buffer_thread(void)
{
    return activity_flag(CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER) ? gettid() : 0;
}

static void start_worker(void);

static void seal_locked(struct buffer *buffer)
{
    buffer->is_full = true;
    if (!has_worker)
        start_worker();
    has_worker = true;
}

static void append_locked(struct buffer *buffer, const struct record *record)
{
    if (buffer->count == buffer->capacity) {
        buffer->capacity = buffer->capacity * 2 + 16;
        buffer->records = reallocarray(buffer->records, buffer->capacity, sizeof *record);
        if (!buffer->records)
            fake_abort("out of memory");
    }
    buffer->records[buffer->count++] = *record;
    buffer->used += record_stride(record->kind);
    if (record->ends_at > buffer->finished_at)
        buffer->finished_at = record->ends_at;
    if (buffer->count == buffer->max_records)
        seal_locked(buffer);
}

void buffers_add(const struct record *record)
{
    if (!request_callback || library_is_torn_down())
        return;
    size_t stride = record_stride(record->kind);
    pid_t thread = buffer_thread();
    pthread_mutex_lock(&lock);
    struct buffer *buffer = open_buffer_locked(thread);
    if (buffer && buffer->used + stride > buffer->size) {
        seal_locked(buffer);
        buffer = NULL;
    }
    if (!buffer)
        buffer = request_locked(thread);
    if (buffer && buffer->used + stride <= buffer->size)
        append_locked(buffer, record);
    else
        dropped++;
    pthread_mutex_unlock(&lock);
}

static void shuffle(struct buffer *buffer)
{
    unsigned seed = fake_settings()->shuffle;
    for (size_t left = buffer->count; fake_settings()->shuffle && left > 1; left--) {
        size_t chosen = rand_r(&seed) % left;
        struct record kept = buffer->records[chosen];
        buffer->records[chosen] = buffer->records[left - 1];
        buffer->records[left - 1] = kept;
    }
}

/* The same few addresses name other kernels in the next buffer, as after a module is reloaded. */
static _Thread_local char name_slots[NAME_SLOTS][NAME_BYTES];

static const char *lend_name(const char *name)
{
    for (int slot = 0; name && slot < NAME_SLOTS; slot++) {
        if (!name_slots[slot][0])
            snprintf(name_slots[slot], NAME_BYTES, "%s", name);
        if (strcmp(name_slots[slot], name) == 0)
            return name_slots[slot];
    }
    return name;
}

static size_t write_records(struct buffer *buffer)
{
    uint8_t *next = buffer->memory;
    uint64_t now = fake_now();
    for (struct record *record = buffer->records; record < buffer->records + buffer->count; record++) {
        record_blank_unfinished(record, now);
        if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && fake_settings()->reused_names)
            record->kernel.name = lend_name(record->kernel.name);
        memset(next, FAKE_POISON, record_stride(record->kind));
        memcpy(next, &record->kind, record_size(record->kind));
        next += record_stride(record->kind);
    }
    if (fake_settings()->invalid_record && buffer->count) {
        memset(next, 0, INVALID_RECORD_BYTES);
        next += INVALID_RECORD_BYTES;
    }
    return next - buffer->memory;
}

static void deliver(struct buffer *buffer)
{
    shuffle(buffer);
    size_t valid_bytes = write_records(buffer);
    enum fake_scope previous = bridge->swap_scope(SCOPE_BUFFER_CALLBACK);
    uint64_t start = stopwatch_start(PART_RECORDS);
    complete_callback(NULL, 0, buffer->memory, buffer->size, valid_bytes);
    stopwatch_stop(PART_RECORDS, start);
    bridge->swap_scope(previous);
    if (fake_settings()->reused_names)
        memset(name_slots, 0, sizeof name_slots);
    free(buffer->records);
    free(buffer);
}

enum selection { FULL_AND_FINISHED, FINISHED, EVERYTHING };

/* Releases the lock while the client runs, so the worker and a flushing thread can be in its callback at once. */
static void deliver_locked(enum selection selection)
{
    struct buffer *chosen = NULL, **chosen_end = &chosen;
    uint64_t now = fake_now();
    for (struct buffer **link = &buffers; *link;) {
        struct buffer *buffer = *link;
        if (selection == EVERYTHING || (buffer->finished_at <= now && (buffer->is_full || selection == FINISHED))) {
            *link = buffer->next;
            buffer->next = NULL;
            *chosen_end = buffer;
            chosen_end = &buffer->next;
        } else {
            link = &buffer->next;
        }
    }
    deliveries_running++;
    pthread_mutex_unlock(&lock);
    while (chosen) {
        struct buffer *buffer = chosen;
        chosen = buffer->next;
        deliver(buffer);
    }
    pthread_mutex_lock(&lock);
    deliveries_running--;
    pthread_cond_broadcast(&delivery_ends);
}

static bool has_full_buffer_locked(uint64_t finished_by)
{
    for (const struct buffer *buffer = buffers; buffer; buffer = buffer->next)
        if (buffer->is_full && buffer->finished_at <= finished_by)
            return true;
    return false;
}

/* It ends when it has nothing to wait for, so that only a client can keep the process alive after main. */
static void *run_worker(void *unused)
{
    const uint64_t poll_ns = 200000;
    pthread_mutex_lock(&lock);
    for (int idle_polls = 0; !library_is_torn_down() && idle_polls < WORKER_IDLE_POLLS;) {
        idle_polls = has_full_buffer_locked(UINT64_MAX) ? 0 : idle_polls + 1;
        uint64_t pause = period_ns && !fake_settings()->early_records && !idle_polls ? period_ns : poll_ns;
        pthread_mutex_unlock(&lock);
        fake_wait_until(fake_now() + pause);
        pthread_mutex_lock(&lock);
        if (!library_is_torn_down() && !idle_polls)
            deliver_locked(FULL_AND_FINISHED);
        idle_polls *= !has_full_buffer_locked(UINT64_MAX);
    }
    has_worker = false;
    pthread_mutex_unlock(&lock);
    return unused;
}

static void start_worker(void)
{
    sigset_t all, previous;
    pthread_t worker;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    if (pthread_create(&worker, NULL, run_worker, NULL))
        fake_abort("cannot start the worker");
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_detach(worker);
}

/* Holds the launching thread until the worker has delivered its records, which so precede the call's EXIT. */
void buffers_deliver_early(void)
{
    pthread_mutex_lock(&lock);
    struct buffer *buffer = open_buffer_locked(buffer_thread());
    if (buffer)
        seal_locked(buffer);
    while (has_full_buffer_locked(UINT64_MAX) || deliveries_running)
        pthread_cond_wait(&delivery_ends, &lock);
    pthread_mutex_unlock(&lock);
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete)
{
    CUPTI_CONFIGURE();
    if (!request || !complete)
        return CUPTI_ERROR_INVALID_PARAMETER;
    if (activity_has_begun() && request == request_callback && !library_is_guest((const void *)request))
        fake_abort("%s was called after an activity was enabled", __func__);
    complete_callback = complete;
    request_callback = request;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flags)
{
    CUPTI_CONFIGURE();
    if (library_is_forked())
        fake_abort("a flush in a forked child hangs");
    if (library_is_torn_down())
        fake_abort("a flush came after CUPTI's teardown");
    if (bridge->scope() == SCOPE_BUFFER_CALLBACK || bridge->scope() == SCOPE_RESOURCE_CALLBACK)
        fake_abort("a flush came from a buffer or resource callback");
    if (!request_callback)
        return CUPTI_ERROR_INVALID_OPERATION;

    bool is_forced = flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED;
    bridge->count(is_forced ? COUNT_FORCED_FLUSHES : COUNT_FLUSHES);
    pthread_mutex_lock(&lock);
    deliver_locked(is_forced ? EVERYTHING : FINISHED);
    while (deliveries_running)
        pthread_cond_wait(&delivery_ends, &lock);
    pthread_mutex_unlock(&lock);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushPeriod(uint32_t milliseconds)
{
    CUPTI_CONFIGURE();
    pthread_mutex_lock(&lock);
    period_ns = milliseconds * 1000000ULL;
    pthread_mutex_unlock(&lock);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *count)
{
    CUPTI_ENTER();
    if (!count)
        return CUPTI_ERROR_INVALID_PARAMETER;
    *count = context || stream ? 0 : atomic_exchange(&dropped, 0);
    return CUPTI_SUCCESS;
}
