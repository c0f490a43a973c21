/* Records this thread's events. The inline fast paths read the clock, store a packed record and publish it; all else
 * goes through one slow path. Any thread may call these once recorder_init() has run, from signal handlers too. They
 * keep errno, and wait only when the ring is full. */
#pragma once

#include "core/run.h"
#include "core/write/retiring.h"
#include "core/write/thread.h"

/* An NVTX domain is the name_id of its name, and the default domain 0. These two lie beyond all of those. */
#define DOMAIN_ABI (NAME_TABLE_FULL + 1)
#define DOMAIN_CUDA_CALLS (NAME_TABLE_FULL + 2)
#define LEVEL_UNMATCHED (-1)

struct recorder_setup {
    const struct run *run;
    /* Called under a shield when there is something to store. Returns whether there is a recording. */
    bool (*open_recording)(void);
    retire_function *retire;
};

/* Does what may allocate. */
void recorder_init(void);
/* Takes the settings, which must not change from now on. */
void recorder_start(const struct recorder_setup *setup);
void recorder_after_fork(void);

int recorder_begin_slowly(struct open_zone zone, enum record_type type, const void *body, size_t body_size);
/* The same fast paths for the system's clock, kept apart so that the usual ones call nothing and save no registers. */
int recorder_begin_by_system_clock(struct open_zone zone);
int recorder_end_by_system_clock(uint32_t domain, int32_t result);
int recorder_end_slowly(uint32_t domain, int32_t result, uint64_t tick);

/* A mark, a counter or the begin of a range. Returns whether it was written. */
bool recorder_event(enum record_type type, const void *body, size_t body_size);
/* A record that is no event of its own: a correlation or a reset. */
void recorder_note(enum record_type type, const void *body, size_t body_size);
/* Never 0. The range may end on any thread. */
uint64_t recorder_range_begin(struct annotation annotation);
/* These three put up to ARGUMENTS_MAX arguments after the annotation. */
uint64_t recorder_range_begin_with(struct annotation annotation, const struct argument *arguments, size_t count);
void recorder_mark_with(struct annotation annotation, const struct argument *arguments, size_t count);
int recorder_zone_begin_with(struct open_zone zone, struct payload payload, const struct argument *arguments,
                             size_t count);
void recorder_range_end(uint64_t id);

HOT_INLINE void recorder_set_busy(bool busy)
{
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    recorder_is_busy = busy;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
}

HOT_INLINE bool recorder_can_be_fast(const struct thread *thread, uint64_t tick)
{
    return tick - thread->stream.time_base < __atomic_load_n(&thread->fast_span, __ATOMIC_RELAXED);
}

/* The level that a new zone of the domain would have. */
HOT_INLINE uint16_t recorder_next_level(uint32_t domain)
{
    const struct thread *thread = this_thread;
    for (uint32_t index = thread->depth; index--;) {
        if (likely(thread->stack[index].domain == domain))
            return thread->stack[index].level + 1;
    }
    return 0;
}

HOT_INLINE void recorder_push_written(struct thread *thread, struct open_zone zone)
{
    thread->stack[thread->depth++] = zone;
    thread->stream.depth++;
    thread->stream.events++;
}

HOT_INLINE int recorder_begin_by(uint64_t (*read_clock)(void), struct open_zone zone)
{
    if (likely(!recorder_is_busy)) {
        recorder_set_busy(true);
        struct thread *thread = this_thread;
        struct stream *stream = &thread->stream;
        uint64_t tick = read_clock();
        if (likely(recorder_can_be_fast(thread, tick) && stream->used <= STREAM_ROOM &&
                   thread->depth < ZONE_MAX_DEPTH)) {
            uint64_t record = encode_short_begin(zone.name, tick - stream->time_base);
            recorder_push_written(thread, zone);
            stream_put_short(stream, &record, sizeof record, SHORT_BEGIN_BYTES);
            recorder_set_busy(false);
            return zone.level;
        }
        recorder_set_busy(false);
    }
    return recorder_begin_slowly(zone, RECORD_ZONE_BEGIN, NULL, 0);
}

/* Opens a zone that has only a name. Returns its level. */
HOT_INLINE int recorder_begin(struct open_zone zone)
{
    return likely(clock_uses_counter) ? recorder_begin_by(clock_counter, zone) : recorder_begin_by_system_clock(zone);
}

/* Opens a zone or a CUDA call with a long record, whose body begins with the name. Returns its level. */
HOT_INLINE int recorder_begin_with(struct open_zone zone, enum record_type type, const void *body, size_t body_size)
{
    if (likely(!recorder_is_busy)) {
        recorder_set_busy(true);
        struct thread *thread = this_thread;
        uint64_t tick = clock_ticks();
        if (likely(recorder_can_be_fast(thread, tick) && stream_has_room(&thread->stream, body_size) &&
                   thread->depth < ZONE_MAX_DEPTH)) {
            stream_put(&thread->stream, type, zone.flags, tick, body, body_size);
            recorder_push_written(thread, zone);
            recorder_set_busy(false);
            return zone.level;
        }
        recorder_set_busy(false);
    }
    return recorder_begin_slowly(zone, type, body, body_size);
}

HOT_INLINE int recorder_end_by(uint64_t (*read_clock)(void), uint32_t domain, int32_t result)
{
    if (unlikely(recorder_is_busy))
        return LEVEL_UNMATCHED; /* in a signal handler whose begin was dropped too */
    recorder_set_busy(true);
    struct thread *thread = this_thread;
    struct stream *stream = &thread->stream;
    uint64_t tick = read_clock();
    if (unlikely(!recorder_can_be_fast(thread, tick) || !stream->depth ||
                 thread->stack[thread->depth - 1].domain != domain ||
                 !stream_has_room(stream, sizeof(struct zone_end))))
        return recorder_end_slowly(domain, result, tick);

    int level = thread->stack[--thread->depth].level;
    stream->depth--;
    if (likely(!result)) {
        uint32_t record = encode_short_end(tick - stream->time_base);
        stream_put_short(stream, &record, sizeof record, SHORT_END_BYTES);
    } else {
        stream_put(stream, RECORD_END, 0, tick, &(struct zone_end){stream->depth, result}, sizeof(struct zone_end));
    }
    recorder_set_busy(false);
    return level;
}

/* Closes the domain's innermost zone; `result` is a CUDA call's. Returns its level, or LEVEL_UNMATCHED. */
HOT_INLINE int recorder_end(uint32_t domain, int32_t result)
{
    return likely(clock_uses_counter) ? recorder_end_by(clock_counter, domain, result)
                                      : recorder_end_by_system_clock(domain, result);
}

HOT_INLINE void recorder_call_begin(const struct cuda_call *call)
{
    struct open_zone zone = {.name = call->name, .domain = DOMAIN_CUDA_CALLS};
    if (call->kind == CALL_LAUNCH)
        recorder_begin_with(zone, RECORD_CALL_BEGIN, call, sizeof *call);
    else
        recorder_begin_with(zone, RECORD_CALL_BEGIN, call, offsetof(struct cuda_call, kernel));
}

HOT_INLINE void recorder_call_end(int32_t result)
{
    recorder_end(DOMAIN_CUDA_CALLS, result);
}
