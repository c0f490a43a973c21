/* Records this thread's events. The inline fast paths read the clock, store a packed record and publish it; all else
 * goes through one slow path. Any thread may call these once recorder_start() has run, from signal handlers too. They
 * keep errno, and wait only when the ring is full. */
#pragma once

#include "core/run.h"
#include "core/write/retiring.h"
#include "core/write/slow_path.h"

struct recorder_setup {
    const struct run *run;
    /* Called under a host guard when there is something to store. Returns whether there is a recording. */
    bool (*open_recording)(void);
    retire_function *retire;
    bool (*allows_threads)(void);    /* called under a host guard */
    void (*restore_recording)(void); /* likewise, when it may have been removed */
};

/* Does what may allocate. */
void recorder_init(void);
/* Takes the settings, which must not change from now on. */
void recorder_start(const struct recorder_setup *setup);
void recorder_after_fork(void);

/* The slot's shortcut, or 0 where the fast paths have more to do: read the system's clock, look names up in the
 * selection, or find the slot. Those go out of line, so that the usual ones call nothing and save no registers. */
extern HIDDEN intptr_t recorder_shortcut;

/* A NULL `body` is the name alone. */
int recorder_begin_generally(struct open_zone zone, enum record_type type, const void *body, size_t body_size);
int recorder_push_generally(name_id name, uint32_t domain);
int recorder_end_generally(uint32_t domain, int32_t result);

/* A mark or a counter, whose body begins with the name. */
void recorder_event(enum record_type type, const void *body, size_t body_size);
/* A record that is no event of its own: a correlation or a reset. */
void recorder_note(enum record_type type, const void *body, size_t body_size);
/* Never 0. The range may end on any thread. */
uint64_t recorder_range_begin(struct annotation annotation);
/* These three put up to ARGUMENTS_MAX arguments after the annotation. */
void recorder_mark_with(struct annotation annotation, const struct argument *arguments, size_t count);
uint64_t recorder_range_begin_with(struct annotation annotation, const struct argument *arguments, size_t count);
int recorder_zone_begin_with(struct open_zone zone, struct payload payload, const struct argument *arguments,
                             size_t count);
void recorder_range_end(uint64_t id);

HOT_INLINE bool recorder_can_be_fast(const struct thread *thread, uint64_t tick)
{
    return tick - thread->stream.time_base < __atomic_load_n(&thread->fast_span, __ATOMIC_RELAXED);
}

/* The level that a new zone of the domain would have. */
HOT_INLINE uint16_t recorder_next_level(uint32_t domain)
{
    return thread_next_level(this_slot.thread, domain);
}

/* With `checks_depth` false, only the fast paths may have pushed zones since the slow one set fast_room. */
HOT_INLINE int recorder_begin_in(struct thread_slot *slot, uint64_t (*read_clock)(void), bool checks_depth,
                                 struct open_zone zone)
{
    if (likely(!slot->is_busy)) {
        slot_set_busy(slot, true);
        struct thread *thread = slot->thread;
        struct stream *stream = &thread->stream;
        uint64_t tick = read_clock();
        if (likely(recorder_can_be_fast(thread, tick) && stream->used < thread->fast_room &&
                   (!checks_depth || thread->depth < ZONE_MAX_DEPTH))) {
            uint64_t record = encode_short_begin(zone.name, tick - stream->time_base);
            thread_push_written(thread, zone);
            stream_put_short(stream, &record, sizeof record, SHORT_BEGIN_BYTES);
            slot_set_busy(slot, false);
            return zone.level;
        }
        slot_set_busy(slot, false);
    }
    return slow_path_begin(zone, RECORD_ZONE_BEGIN, NULL, 0);
}

HOT_INLINE int recorder_begin_long_in(struct thread_slot *slot, uint64_t (*read_clock)(void), struct open_zone zone,
                                      enum record_type type, const void *body, size_t body_size)
{
    if (likely(!slot->is_busy)) {
        slot_set_busy(slot, true);
        struct thread *thread = slot->thread;
        uint64_t tick = read_clock();
        if (likely(recorder_can_be_fast(thread, tick) && stream_has_room(&thread->stream, body_size) &&
                   thread->depth < ZONE_MAX_DEPTH)) {
            stream_put(&thread->stream, type, zone.flags & FLAG_ROOT, tick, body, body_size);
            thread_push_written(thread, zone);
            slot_set_busy(slot, false);
            return zone.level;
        }
        slot_set_busy(slot, false);
    }
    return slow_path_begin(zone, type, body, body_size);
}

HOT_INLINE bool zone_may_end_fast(struct open_zone zone, uint32_t domain)
{
    uint64_t word;
    memcpy(&word, &zone, sizeof word);
    return word >> ZONE_BITS_BELOW_DOMAIN == domain;
}

HOT_INLINE int recorder_end_in(struct thread_slot *slot, uint64_t (*read_clock)(void), uint32_t domain, int32_t result)
{
    if (unlikely(slot->is_busy))
        return LEVEL_UNMATCHED; /* in a signal handler whose begin was dropped too */
    slot_set_busy(slot, true);
    struct thread *thread = slot->thread;
    struct stream *stream = &thread->stream;
    uint64_t tick = read_clock();
    struct open_zone zone = thread->stack[thread->depth];
    if (unlikely(!recorder_can_be_fast(thread, tick) || !zone_may_end_fast(zone, domain) ||
                 !stream_has_room(stream, sizeof(struct zone_end))))
        return slow_path_end(domain, result, tick);

    thread->depth--;
    if (likely(!result)) {
        uint32_t record = encode_short_end(tick - stream->time_base);
        stream_put_short(stream, &record, sizeof record, SHORT_END_BYTES);
    } else {
        struct zone_end end = {thread_written_depth(thread), result};
        stream_put(stream, RECORD_END, 0, tick, &end, sizeof end);
    }
    slot_set_busy(slot, false);
    return zone.level;
}

/* For a caller that has seen that there is a shortcut, which then stays. */
HOT_INLINE int recorder_begin_by_shortcut(struct open_zone zone)
{
    return recorder_begin_in(slot_by_shortcut(recorder_shortcut), clock_counter, false, zone);
}

HOT_INLINE int recorder_end_by_shortcut(uint32_t domain, int32_t result)
{
    return recorder_end_in(slot_by_shortcut(recorder_shortcut), clock_counter, domain, result);
}

/* Opens a zone that has only a name. Returns its level. */
HOT_INLINE int recorder_begin(struct open_zone zone)
{
    return likely(recorder_shortcut) ? recorder_begin_by_shortcut(zone)
                                     : recorder_begin_generally(zone, RECORD_ZONE_BEGIN, NULL, 0);
}

/* The same, at the next level of the domain. */
HOT_INLINE int recorder_push(name_id name, uint32_t domain)
{
    intptr_t shortcut = recorder_shortcut;
    if (unlikely(!shortcut))
        return recorder_push_generally(name, domain);
    struct thread_slot *slot = slot_by_shortcut(shortcut);
    struct open_zone zone = {.name = name, .domain = domain, .level = thread_next_level(slot->thread, domain)};
    return recorder_begin_in(slot, clock_counter, false, zone);
}

/* Opens a zone or a CUDA call with a long record, whose body begins with the name. Returns its level. */
HOT_INLINE int recorder_begin_with(struct open_zone zone, enum record_type type, const void *body, size_t body_size)
{
    intptr_t shortcut = recorder_shortcut;
    return likely(shortcut)
               ? recorder_begin_long_in(slot_by_shortcut(shortcut), clock_counter, zone, type, body, body_size)
               : recorder_begin_generally(zone, type, body, body_size);
}

/* Closes the domain's innermost zone; `result` is a CUDA call's. Returns its level, or LEVEL_UNMATCHED. */
HOT_INLINE int recorder_end(uint32_t domain, int32_t result)
{
    return likely(recorder_shortcut) ? recorder_end_by_shortcut(domain, result)
                                     : recorder_end_generally(domain, result);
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
