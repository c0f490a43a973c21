#include "core/write/recorder.h"

#include "core/settings.h"
#include "core/write/drain.h"
#include "core/write/gpu_stream.h"
#include "core/write/names.h"
#include "core/write/names_file.h"
#include "core/write/segments.h"
#include "core/write/selection.h"
#include "core/write/slow_path.h"
#include "core/write/storage.h"
#include "core/write/window.h"

#define RANGE_NOT_WRITTEN (UINT64_C(1) << 62)
/* What a run keeps on disk when nothing but its statistics is wanted. */
#define REPORT_ONLY_BYTES (128 * MIB)

intptr_t recorder_shortcut;

static intptr_t slot_shortcut;
static uint64_t last_range_id;
static uint64_t last_inherited_range_id;
static uint64_t last_frame_range_id;

HOT_INLINE struct thread_slot *find_slot(void)
{
    return likely(slot_shortcut) ? slot_by_shortcut(slot_shortcut) : &this_slot;
}

HOT_INLINE int begin_in(struct thread_slot *slot, struct open_zone zone, enum record_type type, const void *body,
                        size_t body_size)
{
    return body ? recorder_begin_long_in(slot, clock_ticks, zone, type, body, body_size)
                : recorder_begin_in(slot, clock_ticks, true, zone);
}

/* It stays on the stack, so that its end finds it and NVTX's levels are right. */
HOT_INLINE int begin_excluded(struct thread_slot *slot, struct open_zone zone)
{
    zone.state = ZONE_IGNORED;
    if (likely(!slot->is_busy)) {
        slot_set_busy(slot, true);
        struct thread *thread = slot->thread;
        bool has_room = thread->stack[0].state == ZONE_IGNORED && thread->depth < ZONE_MAX_DEPTH;
        if (likely(has_room)) {
            thread->stack[++thread->depth] = zone;
            thread->ignored++;
        }
        slot_set_busy(slot, false);
        if (likely(has_room))
            return zone.level;
    }
    return slow_path_begin(zone, RECORD_ZONE_BEGIN, NULL, 0);
}

static bool is_inside_root(const struct thread *thread)
{
    for (uint32_t index = thread->depth; index; index--) {
        if (thread->stack[index].flags & ZONE_IS_CHOSEN_ROOT)
            return true;
    }
    return false;
}

static unsigned traits_of_call(const struct cuda_call *call)
{
    bool runs_kernel = call->kind == CALL_LAUNCH && call->kernel && !(call->flags & CALL_IS_CAPTURED);
    return (traits_of(call->name) | (runs_kernel ? traits_of(call->kernel) : 0)) & TRAIT_MARKER;
}

__attribute__((noinline)) static int begin_frame(unsigned traits, struct open_zone zone, enum record_type type,
                                                 const void *body, size_t body_size)
{
    struct thread_slot *slot = find_slot();
    bool follows_last_frame = traits & TRAIT_MARKER && frame_begins(TRAIT_MARKER);
    if (traits & TRAIT_ROOT && !is_inside_root(slot->thread)) {
        zone.flags |= ZONE_IS_CHOSEN_ROOT;
        zone.is_last_frame = frame_begins(TRAIT_ROOT);
    }
    /* A call stays whole, or the GPU work that it starts would count as missing. */
    zone.is_last_frame |= follows_last_frame && type == RECORD_CALL_BEGIN;
    int level = begin_in(slot, zone, type, body, body_size);
    if (follows_last_frame && !zone.is_last_frame)
        last_frame_ends();
    return level;
}

HOT_INLINE int begin_selected(struct thread_slot *slot, struct open_zone zone, enum record_type type, const void *body,
                              size_t body_size)
{
    unsigned traits = type == RECORD_CALL_BEGIN
                          ? traits_of_call(body)
                          : traits_of(zone.name) | (zone.flags & FLAG_ROOT ? traits_of_any_root() : 0);
    if (likely(!traits))
        return begin_in(slot, zone, type, body, body_size);
    return traits & TRAIT_EXCLUDED ? begin_excluded(slot, zone) : begin_frame(traits, zone, type, body, body_size);
}

int recorder_begin_generally(struct open_zone zone, enum record_type type, const void *body, size_t body_size)
{
    return begin_selected(find_slot(), zone, type, body, body_size);
}

int recorder_push_generally(name_id name, uint32_t domain)
{
    struct thread_slot *slot = find_slot();
    struct open_zone zone = {.name = name, .domain = domain, .level = thread_next_level(slot->thread, domain)};
    return begin_selected(slot, zone, RECORD_ZONE_BEGIN, NULL, 0);
}

int recorder_end_generally(uint32_t domain, int32_t result)
{
    struct thread_slot *slot = find_slot();
    if (!slot->is_busy && slot->thread->ignored) {
        slot_set_busy(slot, true);
        struct thread *thread = slot->thread;
        struct open_zone zone = thread->stack[thread->depth];
        bool is_ignored = thread->ignored && zone.state == ZONE_IGNORED && zone.domain == domain &&
                          !zone.is_last_frame && !thread->too_deep;
        thread->depth -= is_ignored;
        thread->ignored -= is_ignored;
        slot_set_busy(slot, false);
        if (is_ignored)
            return zone.level;
    }
    return recorder_end_in(slot, clock_ticks, domain, result);
}

static bool write_record(enum record_type type, const void *body, size_t body_size, bool is_event)
{
    struct thread_slot *slot = find_slot();
    bool is_fast = !slot->is_busy;
    if (is_fast) {
        slot_set_busy(slot, true);
        struct thread *thread = slot->thread;
        uint64_t tick = clock_ticks();
        is_fast = recorder_can_be_fast(thread, tick) && stream_has_room(&thread->stream, body_size);
        if (is_fast) {
            stream_put(&thread->stream, type, 0, tick, body, body_size);
            thread->stream.events += is_event;
        }
        slot_set_busy(slot, false);
    }
    return is_fast || slow_path_write(type, body, body_size, is_event);
}

static bool write_event(unsigned traits, enum record_type type, const void *body, size_t body_size)
{
    if (traits & TRAIT_EXCLUDED)
        return false;
    bool follows_last_frame = traits & TRAIT_MARKER && frame_begins(TRAIT_MARKER);
    bool is_written = write_record(type, body, body_size, true);
    if (follows_last_frame)
        last_frame_ends();
    return is_written;
}

void recorder_event(enum record_type type, const void *body, size_t body_size)
{
    name_id name;
    memcpy(&name, body, sizeof name);
    write_event(type == RECORD_MARK ? traits_of(name) : 0, type, body, body_size);
}

void recorder_note(enum record_type type, const void *body, size_t body_size)
{
    write_record(type, body, body_size, false);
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

void recorder_mark_with(struct annotation annotation, const struct argument *arguments, size_t count)
{
    struct annotation_with_arguments body;
    body.annotation = annotation;
    recorder_event(RECORD_MARK, &body, sizeof annotation + copy_arguments(body.arguments, arguments, count));
}

int recorder_zone_begin_with(struct open_zone zone, struct payload payload, const struct argument *arguments,
                             size_t count)
{
    struct annotation_with_arguments body;
    body.annotation = (struct annotation){zone.name, payload};
    size_t size = sizeof body.annotation + copy_arguments(body.arguments, arguments, count);
    return recorder_begin_with(zone, RECORD_ZONE_BEGIN, &body, size);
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
    unsigned traits = traits_of(annotation.name);
    if ((traits & (TRAIT_ROOT | TRAIT_EXCLUDED)) == TRAIT_ROOT && frame_begins(TRAIT_ROOT))
        __atomic_store_n(&last_frame_range_id, id, __ATOMIC_RELAXED);
    return write_event(traits, RECORD_RANGE_BEGIN, &body, size) ? id : id | RANGE_NOT_WRITTEN;
}

uint64_t recorder_range_begin(struct annotation annotation)
{
    return recorder_range_begin_with(annotation, NULL, 0);
}

void recorder_range_end(uint64_t id)
{
    if (!id) {
        loss_count(LOSS_UNMATCHED_ENDS, 1);
        return;
    }
    if (!(id & RANGE_NOT_WRITTEN) && id > last_inherited_range_id) {
        window_update();
        struct range_end range = {id, window_is_open() ? 0 : window_closed_tick()};
        clock_fence();
        recorder_note(RECORD_RANGE_END, &range, sizeof range);
    }
    if ((id & ~RANGE_NOT_WRITTEN) == __atomic_load_n(&last_frame_range_id, __ATOMIC_RELAXED))
        last_frame_ends();
}

void recorder_init(void)
{
    threads_init(slow_path_end_thread);
    drain_init();
}

void recorder_start(const struct recorder_setup *setup)
{
    uint64_t limit = setting_number(SETTING_MAX_SIZE);
    if (!limit && !(setting_number(SETTING_BACKEND) & BACKEND_TRACE) && !setting_number(SETTING_KEEP))
        limit = REPORT_ONLY_BYTES;
    segments_set_limit(limit);
    drain_configure(setup->allows_threads);
    retiring_configure(setup->retire);
    streams_configure(setup->open_recording, setup->restore_recording,
                      setting_number(SETTING_OVERFLOW) == OVERFLOW_DROP);
    window_start(setup->run);
    selection_start();
    slot_shortcut = slot_find_shortcut();
    recorder_shortcut = clock_uses_counter && !selection_traits ? slot_shortcut : 0;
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
    selection_after_fork();
    gpu_stream_after_fork();
    threads_after_fork();
}
