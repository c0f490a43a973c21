#include "core/write/slow_path.h"

#include "core/host_guard.h"
#include "core/log.h"
#include "core/write/selection.h"
#include "core/write/storage.h"
#include "core/write/window.h"

static bool find_room(struct thread *thread, uint64_t tick, size_t body_size)
{
    thread->stream.depth = thread_written_depth(thread);
    return stream_make_room(&thread->stream, tick, body_size);
}

/* For a record that would be missed. */
static bool make_room(struct thread *thread, uint64_t tick, size_t body_size)
{
    bool has_room = find_room(thread, tick, body_size);
    if (!has_room)
        stream_mark_hole(&thread->stream, tick);
    return has_room;
}

static bool write_record(struct thread *thread, enum record_type type, uint8_t flags, uint64_t tick, const void *body,
                         size_t body_size)
{
    if (!make_room(thread, tick, body_size))
        return false;
    stream_put(&thread->stream, type, flags, tick, body, body_size);
    return true;
}

static bool write_owed_ends(struct thread *thread)
{
    const struct owed_end *owed = thread->owed;
    while (thread->owed_count &&
           write_record(thread, RECORD_END, owed->flags, owed->tick, &owed->end, sizeof owed->end)) {
        owed++;
        thread->owed_count--;
    }
    if (thread->owed_count && owed != thread->owed)
        memmove(thread->owed, owed, thread->owed_count * sizeof *owed);
    return thread->owed_count == 0;
}

/* Takes a written zone out of the stream. `written_above` others lie above it. */
static void owe_end(struct thread *thread, uint32_t written_above, uint64_t tick, int32_t result, uint8_t flags)
{
    uint16_t level = thread->depth - thread->unwritten - thread->ignored - written_above - 1;
    thread->owed[thread->owed_count++] = (struct owed_end){tick, {level, result}, flags};
}

/* Gives the open zones that were never written a begin at `tick`, so that what follows has its context. */
static bool write_late_begins(struct thread *thread, uint64_t tick)
{
    for (struct open_zone *zone = &thread->stack[1]; thread->unwritten; zone++) {
        if (zone->state == ZONE_WRITTEN || zone->state == ZONE_IGNORED)
            continue;
        enum record_type type = zone->domain == DOMAIN_CUDA_CALLS ? RECORD_CALL_BEGIN : RECORD_ZONE_BEGIN;
        bool was_dropped = zone->state == ZONE_DROPPED;
        if (!write_record(thread, type, (zone->flags & FLAG_ROOT) | FLAG_CLIPPED, was_dropped ? clock_ticks() : tick,
                          &(name_id){zone->name}, sizeof(name_id)))
            return false;
        thread->unwritten--;
        thread->stream.events++;
        zone->state = ZONE_WRITTEN;
        if (was_dropped)
            stream_count_dropped(&thread->stream, -1);
    }
    return true;
}

/* Ends the written zones where the window closed. They stay on the stack, unwritten again. */
static void clip_to_missed_window(struct thread *thread)
{
    uint64_t close_tick = __atomic_load_n(&thread->missed_close_tick, __ATOMIC_SEQ_CST);
    if (!close_tick)
        return;
    if (write_owed_ends(thread))
        write_late_begins(thread, __atomic_load_n(&thread->missed_open_tick, __ATOMIC_RELAXED));
    for (uint32_t index = thread->depth; index; index--) {
        if (thread->stack[index].state == ZONE_WRITTEN) {
            owe_end(thread, 0, close_tick, 0, FLAG_CLIPPED);
            thread->stack[index].state = ZONE_OUTSIDE;
            thread->unwritten++;
        }
    }
    __atomic_store_n(&thread->missed_close_tick, 0, __ATOMIC_SEQ_CST);
}

struct pass {
    struct thread *thread;
    bool window_open;
    bool up_to_date; /* the stream matches the stack, so new records may follow */
    uint64_t ticks_to_window_edge;
};

static struct pass catch_up(struct thread *thread)
{
    __atomic_store_n(&thread->fast_span, 0, __ATOMIC_RELAXED);
    struct pass pass = {.thread = thread, .ticks_to_window_edge = window_update()};
    if (unlikely(window_awaits_recording())) {
        GUARD_HOST();
        streams_open_recording();
        window_join_recording();
        pass.ticks_to_window_edge = 0;
    }
    if (thread->dropped_in_handlers)
        thread->stream.health.dropped += __atomic_exchange_n(&thread->dropped_in_handlers, 0, __ATOMIC_RELAXED);
    pass.window_open = window_is_open();
    clip_to_missed_window(thread);
    pass.up_to_date = write_owed_ends(thread) && pass.window_open && write_late_begins(thread, window_opened_tick());
    return pass;
}

/* Opens the fast path for the next few milliseconds, if nothing needs the slow one. */
static void arm_fast_path(const struct pass *pass)
{
    struct thread *thread = pass->thread;
    struct stream *stream = &thread->stream;
    if (!pass->up_to_date || thread->unwritten || thread->owed_count || thread->too_deep || !stream->block)
        return;
    uint64_t tick = clock_ticks();
    storage_sample_clock(tick);
    if (!find_room(thread, tick, 0))
        return;
    stream_put(stream, RECORD_TIME_BASE, 0, tick, NULL, 0);
    stream->time_base = tick;
    thread->fast_room = MIN(STREAM_ROOM, stream->used + (ZONE_MAX_DEPTH - thread->depth) * SHORT_BEGIN_BYTES);
    /* Whoever closes the window clears fast_span afterwards: either that undoes this store, or the check sees it. */
    __atomic_store_n(&thread->fast_span, MIN(SHORT_OFFSET_LIMIT, pass->ticks_to_window_edge), __ATOMIC_SEQ_CST);
    if (!window_is_open() || __atomic_load_n(&thread->missed_close_tick, __ATOMIC_SEQ_CST))
        __atomic_store_n(&thread->fast_span, 0, __ATOMIC_RELAXED);
}

COLD static void drop_for_lack_of_memory(void)
{
    GUARD_HOST();
    loss_count(LOSS_DROPPED, 1);
    log_warn_once("there is no memory for a thread to record with; events are being dropped");
    streams_open_recording(); /* so that the count is kept, or else told at exit */
}

/* Returns false, having counted the event as dropped, if the recorder cannot be entered. */
static bool enter(struct thread_slot *slot, struct pass *pass, bool is_event)
{
    if (slot->is_busy) {
        if (is_event && window_is_open()) {
            loss_count(LOSS_DROPPED, 1);
            if (thread_is_attached(slot))
                __atomic_fetch_add(&slot->thread->dropped_in_handlers, 1, __ATOMIC_RELAXED);
        }
        return false;
    }
    slot_set_busy(slot, true);
    struct thread *thread = thread_attach(slot);
    if (!thread) {
        if (is_event && window_is_open())
            drop_for_lack_of_memory();
        slot_set_busy(slot, false);
        return false;
    }
    *pass = catch_up(thread);
    return true;
}

static void leave(struct thread_slot *slot, const struct pass *pass)
{
    arm_fast_path(pass);
    slot_set_busy(slot, false);
}

/* Reads the clock after any wait for room, so that the wait is not charged to a zone that it begins. */
static bool write_now(const struct pass *pass, enum record_type type, uint8_t flags, const void *body, size_t body_size)
{
    if (!pass->up_to_date || !make_room(pass->thread, clock_ticks(), body_size))
        return false;
    stream_put(&pass->thread->stream, type, flags, clock_ticks(), body, body_size);
    return true;
}

int slow_path_begin(struct open_zone zone, enum record_type type, const void *body, size_t body_size)
{
    struct thread_slot *slot = &this_slot;
    struct pass pass;
    bool is_wanted = zone.state != ZONE_IGNORED;
    if (!enter(slot, &pass, is_wanted))
        return zone.level;
    struct thread *thread = pass.thread;
    name_id name = zone.name;
    int level = zone.level + thread->too_deep;
    bool is_due = is_wanted && pass.window_open;
    if (thread->depth == ZONE_MAX_DEPTH) {
        thread->too_deep++;
        loss_count(LOSS_TOO_DEEP, is_due);
        stream_count_dropped(&thread->stream, is_due);
    } else if (!is_wanted) {
        thread->stack[++thread->depth] = zone;
        thread->ignored++;
    } else if (write_now(&pass, type, zone.flags & FLAG_ROOT, body ? body : &name, body ? body_size : sizeof name)) {
        thread_push_written(thread, zone);
    } else {
        if (is_due)
            stream_count_dropped(&thread->stream, 1);
        zone.state = is_due ? ZONE_DROPPED : ZONE_OUTSIDE;
        thread->stack[++thread->depth] = zone;
        thread->unwritten++;
    }
    leave(slot, &pass);
    return level;
}

static int end_zone(struct thread *thread, uint32_t domain, int32_t result, uint64_t tick)
{
    if (thread->too_deep)
        return thread_next_level(thread, domain) + --thread->too_deep;
    uint32_t index = thread->depth, written_above = 0;
    for (; index && thread->stack[index].domain != domain; index--)
        written_above += thread->stack[index].state == ZONE_WRITTEN;
    if (!index) {
        stream_count_unmatched_end(&thread->stream);
        return LEVEL_UNMATCHED;
    }

    struct open_zone zone = thread->stack[index];
    if (zone.state == ZONE_WRITTEN)
        owe_end(thread, written_above, tick, result, 0);
    else
        --*(zone.state == ZONE_IGNORED ? &thread->ignored : &thread->unwritten);
    if (index < thread->depth)
        memmove(&thread->stack[index], &thread->stack[index + 1], (thread->depth - index) * sizeof zone);
    thread->depth--;
    write_owed_ends(thread);
    if (zone.is_last_frame)
        last_frame_ends();
    return zone.level;
}

int slow_path_end(uint32_t domain, int32_t result, uint64_t tick)
{
    struct thread_slot *slot = &this_slot;
    if (!thread_is_attached(slot)) {
        loss_count(LOSS_UNMATCHED_ENDS, 1);
        slot_set_busy(slot, false);
        return LEVEL_UNMATCHED;
    }
    struct pass pass = catch_up(slot->thread);
    int level = end_zone(pass.thread, domain, result, tick);
    leave(slot, &pass);
    return level;
}

bool slow_path_write(enum record_type type, const void *body, size_t body_size, bool is_event)
{
    struct thread_slot *slot = &this_slot;
    struct pass pass;
    /* What is no event is no reason to start a recording. */
    if ((!is_event && !*storage_path()) || !enter(slot, &pass, is_event))
        return false;
    struct stream *stream = &pass.thread->stream;
    bool is_written = is_event ? write_now(&pass, type, 0, body, body_size)
                               : write_record(pass.thread, type, 0, clock_ticks(), body, body_size);
    if (is_event && is_written)
        stream->events++;
    else if (is_event && pass.window_open)
        stream_count_dropped(stream, 1);
    leave(slot, &pass);
    return is_written;
}

void slow_path_end_thread(struct thread *thread)
{
    struct stream *stream = &thread->stream;
    /* Nobody saw when a reaped thread ended. A reader takes an early tick as the moment after its last record. */
    bool was_reaped = thread != this_slot.thread;
    if (stream->block || thread->unwritten)
        catch_up(thread);
    if (stream->block)
        write_record(thread, RECORD_THREAD_END, 0, was_reaped ? stream->time_base : clock_ticks(), NULL, 0);
}
