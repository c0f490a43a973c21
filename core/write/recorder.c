#include "core/write/recorder.h"

#include "core/settings.h"
#include "core/write/drain.h"
#include "core/write/gpu_stream.h"
#include "core/write/names.h"
#include "core/write/names_file.h"
#include "core/write/segments.h"
#include "core/write/storage.h"
#include "core/write/window.h"

#define RANGE_NOT_WRITTEN (UINT64_C(1) << 62)

/* What a run keeps on disk when nothing but its statistics is wanted. */
#define REPORT_ONLY_BYTES (128 * MIB)

static uint64_t last_range_id;
static uint64_t last_inherited_range_id;

static bool write_record(struct thread *thread, enum record_type type, uint8_t flags, uint64_t tick, const void *body,
                         size_t body_size)
{
    if (!stream_make_room(&thread->stream, tick, body_size))
        return false;
    stream_put(&thread->stream, type, flags, tick, body, body_size);
    return true;
}

static bool write_owed_ends(struct thread *thread)
{
    uint32_t written = 0;
    for (; written < thread->owed_count; written++) {
        const struct owed_end *owed = &thread->owed[written];
        if (!write_record(thread, RECORD_END, owed->flags, owed->tick, &owed->end, sizeof owed->end))
            break;
        thread->stream.depth--;
    }
    thread->owed_count -= written;
    if (written)
        memmove(thread->owed, thread->owed + written, thread->owed_count * sizeof thread->owed[0]);
    return thread->owed_count == 0;
}

/* Gives the open zones that were never written a begin at `tick`, so that what follows has its context. */
static bool write_late_begins(struct thread *thread, uint64_t tick)
{
    for (; thread->unwritten; thread->unwritten--) {
        struct open_zone *zone = &thread->stack[thread->depth - thread->unwritten];
        enum record_type type = zone->domain == DOMAIN_CUDA_CALLS ? RECORD_CALL_BEGIN : RECORD_ZONE_BEGIN;
        bool was_dropped = zone->flags & ZONE_WAS_DROPPED;
        if (!write_record(thread, type, (zone->flags & FLAG_ROOT) | FLAG_CLIPPED, was_dropped ? clock_ticks() : tick,
                          &(name_id){zone->name}, sizeof(name_id)))
            return false;
        thread->stream.depth++;
        thread->stream.events++;
        zone->flags &= ~ZONE_WAS_DROPPED;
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
    for (; thread->inherited + thread->unwritten < thread->depth; thread->unwritten++) {
        uint16_t level = thread->depth - thread->unwritten - thread->inherited - 1;
        thread->owed[thread->owed_count++] = (struct owed_end){close_tick, {.level = level}, FLAG_CLIPPED};
    }
    __atomic_store_n(&thread->missed_close_tick, 0, __ATOMIC_SEQ_CST);
}

/* One pass through the slow path. */
struct visit {
    struct thread *thread;
    bool window_open;
    bool up_to_date; /* the stream matches the stack, so new records may follow */
    uint64_t ticks_to_window_edge;
};

/* Brings the stream up to date with all that happened since the thread last came this way. */
static struct visit catch_up(struct thread *thread)
{
    __atomic_store_n(&thread->fast_span, 0, __ATOMIC_RELAXED);
    struct visit visit = {.thread = thread, .ticks_to_window_edge = window_update()};
    if (thread->dropped_in_handlers)
        thread->stream.health.dropped += __atomic_exchange_n(&thread->dropped_in_handlers, 0, __ATOMIC_RELAXED);
    visit.window_open = window_is_open();
    clip_to_missed_window(thread);
    visit.up_to_date = write_owed_ends(thread) && visit.window_open && write_late_begins(thread, window_opened_tick());
    return visit;
}

/* Opens the fast path for the next few milliseconds, if nothing needs the slow one. */
static void arm_fast_path(const struct visit *visit)
{
    struct thread *thread = visit->thread;
    struct stream *stream = &thread->stream;
    if (!visit->up_to_date || thread->unwritten || thread->owed_count || thread->too_deep || !stream->block)
        return;
    uint64_t tick = clock_ticks();
    storage_sample_clock(tick);
    if (!write_record(thread, RECORD_TIME_BASE, 0, tick, NULL, 0))
        return;
    stream->time_base = tick;
    /* Whoever closes the window clears fast_span afterwards: either that undoes this store, or the check sees it. */
    __atomic_store_n(&thread->fast_span, MIN(SHORT_OFFSET_LIMIT, visit->ticks_to_window_edge), __ATOMIC_SEQ_CST);
    if (!window_is_open() || __atomic_load_n(&thread->missed_close_tick, __ATOMIC_SEQ_CST))
        __atomic_store_n(&thread->fast_span, 0, __ATOMIC_RELAXED);
}

/* Returns false, having counted the event as dropped, if the recorder cannot be entered. */
static bool enter(struct visit *visit, bool is_event)
{
    if (recorder_is_busy) {
        if (is_event && window_is_open()) {
            loss_count(LOSS_DROPPED, 1);
            if (thread_is_attached())
                __atomic_fetch_add(&this_thread->dropped_in_handlers, 1, __ATOMIC_RELAXED);
        }
        return false;
    }
    recorder_set_busy(true);
    struct thread *thread = thread_attach();
    if (!thread) {
        loss_count(LOSS_DROPPED, is_event);
        recorder_set_busy(false);
        return false;
    }
    *visit = catch_up(thread);
    return true;
}

static void leave(const struct visit *visit)
{
    arm_fast_path(visit);
    recorder_set_busy(false);
}

/* Reads the clock after any wait for room, so that the wait is not charged to a zone that it begins. */
static bool write_now(const struct visit *visit, enum record_type type, uint8_t flags, const void *body,
                      size_t body_size)
{
    struct stream *stream = &visit->thread->stream;
    if (!visit->up_to_date || !stream_make_room(stream, clock_ticks(), body_size))
        return false;
    stream_put(stream, type, flags, clock_ticks(), body, body_size);
    return true;
}

int recorder_begin_slowly(struct open_zone zone, enum record_type type, const void *body, size_t body_size)
{
    struct visit visit;
    if (!enter(&visit, true))
        return zone.level;
    struct thread *thread = visit.thread;
    name_id name = zone.name;
    int level = zone.level + thread->too_deep;
    if (thread->depth == ZONE_MAX_DEPTH) {
        thread->too_deep++;
        loss_count(LOSS_TOO_DEEP, visit.window_open);
        stream_count_dropped(&thread->stream, visit.window_open);
    } else if (write_now(&visit, type, zone.flags, body ? body : &name, body ? body_size : sizeof name)) {
        recorder_push_written(thread, zone);
    } else {
        if (visit.window_open) {
            zone.flags |= ZONE_WAS_DROPPED;
            stream_count_dropped(&thread->stream, 1);
        }
        thread->stack[thread->depth++] = zone;
        thread->unwritten++;
    }
    leave(&visit);
    return level;
}

static int end_zone(struct thread *thread, uint32_t domain, int32_t result, uint64_t tick)
{
    if (thread->too_deep)
        return recorder_next_level(domain) + --thread->too_deep;
    uint32_t above = 0;
    while (above < thread->depth && thread->stack[thread->depth - 1 - above].domain != domain)
        above++;
    if (above == thread->depth) {
        stream_count_unmatched_end(&thread->stream);
        return LEVEL_UNMATCHED;
    }

    uint32_t index = thread->depth - 1 - above;
    if (index < thread->inherited) {
        thread->inherited--;
    } else if (above < thread->unwritten) {
        thread->unwritten--;
    } else {
        thread->owed[thread->owed_count++] = (struct owed_end){tick, {index - thread->inherited, result}, 0};
        write_owed_ends(thread);
    }
    int level = thread->stack[index].level;
    memmove(&thread->stack[index], &thread->stack[index + 1], above * sizeof thread->stack[0]);
    thread->depth--;
    return level;
}

/* Entered with the recorder busy. */
int recorder_end_slowly(uint32_t domain, int32_t result, uint64_t tick)
{
    if (!thread_is_attached()) {
        loss_count(LOSS_UNMATCHED_ENDS, 1);
        recorder_set_busy(false);
        return LEVEL_UNMATCHED;
    }
    struct visit visit = catch_up(this_thread);
    int level = end_zone(visit.thread, domain, result, tick);
    leave(&visit);
    return level;
}

int recorder_begin_by_system_clock(struct open_zone zone)
{
    return recorder_begin_by(clock_ticks, zone);
}

int recorder_end_by_system_clock(uint32_t domain, int32_t result)
{
    return recorder_end_by(clock_ticks, domain, result);
}

static bool write_fast(enum record_type type, const void *body, size_t body_size, bool is_event)
{
    if (recorder_is_busy)
        return false;
    recorder_set_busy(true);
    struct thread *thread = this_thread;
    uint64_t tick = clock_ticks();
    bool fast = recorder_can_be_fast(thread, tick) && stream_has_room(&thread->stream, body_size);
    if (fast) {
        stream_put(&thread->stream, type, 0, tick, body, body_size);
        thread->stream.events += is_event;
    }
    recorder_set_busy(false);
    return fast;
}

bool recorder_event(enum record_type type, const void *body, size_t body_size)
{
    if (write_fast(type, body, body_size, true))
        return true;
    struct visit visit;
    if (!enter(&visit, true))
        return false;
    bool written = write_now(&visit, type, 0, body, body_size);
    if (written)
        visit.thread->stream.events++;
    else if (visit.window_open)
        stream_count_dropped(&visit.thread->stream, 1);
    leave(&visit);
    return written;
}

void recorder_note(enum record_type type, const void *body, size_t body_size)
{
    struct visit visit;
    if (write_fast(type, body, body_size, false) || !enter(&visit, false))
        return;
    /* It concerns what is already written, so the window does not matter; but it is no reason to start a recording. */
    if (*storage_path())
        write_record(visit.thread, type, 0, clock_ticks(), body, body_size);
    leave(&visit);
}

/* Returns how many bytes the arguments take. */
static size_t copy_arguments(struct argument *to, const struct argument *from, size_t count)
{
    size_t size = MIN(count, ARGUMENTS_MAX) * sizeof *from;
    if (size)
        memcpy(to, from, size);
    return size;
}

struct annotation_with_arguments {
    struct annotation annotation;
    struct argument arguments[ARGUMENTS_MAX];
} PACKED;

int recorder_zone_begin_with(struct open_zone zone, struct payload payload, const struct argument *arguments,
                             size_t count)
{
    struct annotation_with_arguments body;
    body.annotation = (struct annotation){zone.name, payload};
    size_t size = sizeof body.annotation + copy_arguments(body.arguments, arguments, count);
    return recorder_begin_with(zone, RECORD_ZONE_BEGIN, &body, size);
}

void recorder_mark_with(struct annotation annotation, const struct argument *arguments, size_t count)
{
    struct annotation_with_arguments body;
    body.annotation = annotation;
    recorder_event(RECORD_MARK, &body, sizeof annotation + copy_arguments(body.arguments, arguments, count));
}

uint64_t recorder_range_begin_with(struct annotation annotation, const struct argument *arguments, size_t count)
{
    struct {
        struct range_begin range;
        struct argument arguments[ARGUMENTS_MAX];
    } PACKED body;
    uint64_t id = __atomic_add_fetch(&last_range_id, 1, __ATOMIC_RELAXED);
    body.range = (struct range_begin){id, annotation};
    size_t size = sizeof body.range + copy_arguments(body.arguments, arguments, count);
    return recorder_event(RECORD_RANGE_BEGIN, &body, size) ? id : id | RANGE_NOT_WRITTEN;
}

uint64_t recorder_range_begin(struct annotation annotation)
{
    return recorder_range_begin_with(annotation, NULL, 0);
}

void recorder_range_end(uint64_t id)
{
    if (!id)
        loss_count(LOSS_UNMATCHED_ENDS, 1);
    if (id & RANGE_NOT_WRITTEN || id <= last_inherited_range_id)
        return;
    window_update();
    struct range_end range = {id, window_is_open() ? 0 : window_closed_tick()};
    clock_fence();
    recorder_note(RECORD_RANGE_END, &range, sizeof range);
}

static void end_thread(struct thread *thread)
{
    recorder_set_busy(true);
    catch_up(thread);
    if (thread->stream.block)
        write_record(thread, RECORD_THREAD_END, 0, clock_ticks(), NULL, 0);
    recorder_set_busy(false);
}

void recorder_init(void)
{
    threads_init(end_thread);
    drain_init();
}

void recorder_start(const struct recorder_setup *setup)
{
    uint64_t limit = setting_number(SETTING_MAX_SIZE);
    if (!limit && !(setting_number(SETTING_BACKEND) & BACKEND_TRACE) && !setting_number(SETTING_KEEP))
        limit = REPORT_ONLY_BYTES;
    segments_set_limit(limit);
    if (setup->retire)
        retiring_configure(setup->retire);
    streams_configure(setup->open_recording, setting_number(SETTING_OVERFLOW) == OVERFLOW_DROP);

    /* Timed from the start of the run, so that all of its processes capture the same stretch. */
    struct clock_sample origin = clock_origin();
    int64_t opens_ns =
        origin.monotonic_ns - (origin.realtime_ns - setup->run->start_ns) + setting_number(SETTING_DELAY);
    int64_t duration_ns = setting_number(SETTING_DURATION);
    window_configure(setting_number(SETTING_CAPTURE) == CAPTURE_API, setting_number(SETTING_DELAY) ? opens_ns : 0,
                     duration_ns ? opens_ns + duration_ns : 0);
}

void recorder_after_fork(void)
{
    last_inherited_range_id = last_range_id;
    names_file_after_fork();
    storage_after_fork();
    names_after_fork();
    rings_after_fork();
    segments_after_fork();
    retiring_after_fork();
    drain_after_fork();
    window_after_fork();
    gpu_stream_after_fork();
    threads_after_fork();
}
