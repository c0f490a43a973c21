#include "core/read/spans.h"

#include "core/meanings.h"
#include "core/read/gpu_join.h"
#include "core/read/observations.h"
#include "core/read/span_parts.h"
#include "core/text.h"

#define OPEN_RANGES_MAX 180000

static bool is_zone(const struct span *span)
{
    return span->kind == SPAN_ZONE && !(span->flags & SPAN_LOST);
}

/* Made only for zones that launch GPU work, so that others pay nothing. */
static struct lineage *lineage_of_innermost_zone(struct thread_view *thread)
{
    size_t known = thread->stack.count;
    while (known && !thread->stack.items[known - 1].lineage)
        known--;
    struct lineage *lineage = known ? thread->stack.items[known - 1].lineage : NULL;
    for (struct span *zone = thread->stack.items + known; known < thread->stack.count; zone++, known++) {
        if (!is_zone(zone))
            continue;
        zone->lineage = memory_new(sizeof *lineage);
        *zone->lineage = (struct lineage){
            lineage_retain(lineage),
            1,
            lineage ? lineage->depth + 1 : 0,
            thread->tid,
            zone->label,
            .payload = zone->payload.type == PAYLOAD_TEXT ? MIN(zone->payload.as_unsigned, NAME_TABLE_FULL) : 0};
        lineage = zone->lineage;
    }
    return lineage;
}

static struct span *innermost_zone(const struct stream_reader *stream)
{
    for (size_t index = stream ? stream->view.stack.count : 0; index--;) {
        if (is_zone(&stream->view.stack.items[index]))
            return &stream->view.stack.items[index];
    }
    return NULL;
}

static inline int64_t advance_time(struct thread_view *thread, int64_t ns)
{
    thread->last_ns = MAX(ns, thread->last_ns + 1);
    return thread->last_ns;
}

static inline void count_event(struct player *player, struct thread_view *thread)
{
    thread->events++;
    player->delivered++;
}

static inline void start_span(struct player *player, struct span *span, enum span_kind kind, name_id name, int64_t ns)
{
    /* Field by field: a memset of this size becomes a string instruction, which is slow to start. */
    span->kind = kind;
    span->flags = 0;
    span->payload = (struct payload){0};
    span->result = 0;
    span->end_ns = 0;
    span->notes = (struct notes){0};
    span->lineage = NULL;
    span->arguments = NULL;
    span->label = dictionary_label(player->process.dictionary, name);
    span->begin_ns = ns;
}

static inline struct span *push_span(struct player *player, struct thread_view *thread, enum span_kind kind,
                                     name_id name, int64_t ns)
{
    if (unlikely(thread->stack.count >= ZONE_MAX_DEPTH)) {
        recording_note_damage(player->recording, "zones nest too deeply");
        return NULL;
    }
    struct span *span = array_push(&thread->stack);
    start_span(player, span, kind, name, ns);
    count_event(player, thread);
    return span;
}

static struct arguments *trailing_arguments(const struct cursor *cursor, size_t skipped)
{
    size_t size;
    const uint8_t *body = cursor_bytes(cursor, &size);
    return arguments_new(body, size, skipped);
}

/* `cursor` is at the long record that has the payload. Both are NULL for a short one. */
HOT_INLINE void begin_zone(struct player *player, struct thread_view *thread, name_id name,
                           const struct payload *payload, const struct cursor *cursor, int64_t ns)
{
    struct span *zone = push_span(player, thread, SPAN_ZONE, name, ns);
    if (!zone)
        return;
    if (cursor) {
        zone->flags = cursor->flags & (SPAN_ROOT | SPAN_CLIPPED);
        zone->payload = payload_valid(*payload);
        zone->arguments = trailing_arguments(cursor, sizeof(struct annotation));
    }
    struct span *parent = thread_innermost(thread, thread->stack.count - 1);
    deliver(player, span_begin, thread, zone, parent);
}

/* Work from a thread with no open zone, as in PyTorch's backward pass, goes to the thread that last started GPU work
 * inside a zone, or else to the main thread, if that one has a zone open now. */
static struct stream_reader *zone_lender(struct player *player)
{
    if (innermost_zone(player->last_launcher))
        return player->last_launcher;
    return innermost_zone(player->main_thread) ? player->main_thread : NULL;
}

static bool names_backward_node(struct player *player, name_id name)
{
    uint8_t *known = array_at(&player->backward_names, name);
    if (!*known)
        *known = 1 + name_means(dictionary_text(player->process.dictionary, name), MEANS_BACKWARD);
    return *known - 1;
}

/* Whether the thread is one of autograd's, at work for another. One that runs its own backward pass has zones around
 * the nodes, and is that other thread itself. */
static bool is_in_backward_pass(struct player *player, const struct stream_reader *stream)
{
    if (stream == player->main_thread)
        return false;
    const struct span *outermost = stream->view.stack.items;
    return name_means(stream->view.name, MEANS_BACKWARD_THREAD) ||
           (is_zone(outermost) && names_backward_node(player, outermost->label.text));
}

/* Makes the call known to the GPU records that will name it. `owner` has the zone that gets their time. */
static void note_launch(struct player *player, struct stream_reader *stream, const struct span *call,
                        struct stream_reader *owner)
{
    bool starts_work = call_starts_gpu_work(&call->call);
    if (starts_work && owner == stream && stream != player->last_launcher && !is_in_backward_pass(player, stream))
        player->last_launcher = stream;
    if (call->call.correlation)
        gpu_note_call_begin(player, stream->view.tid, call,
                            starts_work && owner ? lineage_of_innermost_zone(&owner->view) : NULL);
}

static void begin_call(struct player *player, struct stream_reader *stream, const struct cuda_call *call, int64_t ns)
{
    struct thread_view *thread = &stream->view;
    struct span *span = push_span(player, thread, SPAN_CALL, call->name, ns);
    if (!span)
        return;
    span->flags = stream->cursor.flags & SPAN_CLIPPED;
    span->call = *call;
    call_make_valid(&span->call);

    struct span *parent = thread_innermost(thread, thread->stack.count - 1);
    bool borrows = call_kind_has(call->kind, CALL_QUEUES_WORK | CALL_CHANGES_MEMORY | CALL_WAITS);
    struct stream_reader *owner = parent || !borrows ? stream : zone_lender(player);
    if (owner && owner != stream) {
        span->flags |= SPAN_BORROWS_ZONE;
        parent = innermost_zone(owner);
    } else if (parent && call->kind != CALL_OTHER && is_in_backward_pass(player, stream)) {
        thread->waiting_zone = innermost_zone(zone_lender(player));
    }
    deliver(player, span_begin, thread, span, parent);
    thread->waiting_zone = NULL;
    note_launch(player, stream, span, owner);
}

static struct span *open_call(const struct thread_view *thread)
{
    struct span *span = thread_innermost(thread, thread->stack.count);
    return span && span->kind == SPAN_CALL ? span : NULL;
}

static void note_launch_again(struct player *player, struct stream_reader *stream, const struct span *call)
{
    note_launch(player, stream, call, innermost_zone(stream) ? stream : zone_lender(player));
}

/* The call that starts CUDA begins before it can have an id. */
static void add_correlation(struct player *player, struct stream_reader *stream, uint32_t correlation)
{
    struct span *span = open_call(&stream->view);
    if (span && !span->call.correlation) {
        span->call.correlation = correlation;
        note_launch_again(player, stream, span);
    } else if (span) {
        gpu_note_alias(player, span, correlation);
    }
}

static void add_arguments(struct player *player, struct stream_reader *stream, const struct cuda_call *nested)
{
    struct span *span = open_call(&stream->view);
    if (!span)
        return;
    struct cuda_call outer = span->call;
    span->call = *nested;
    span->call.name = outer.name;
    span->call.kind = outer.kind;
    span->call.flags = (nested->flags & ~CALL_IS_DRIVER) | (outer.flags & CALL_IS_DRIVER);
    span->call.correlation = outer.correlation;
    span->call.site = outer.site;
    span->call.kernel = outer.kernel ? outer.kernel : nested->kernel;
    call_make_valid(&span->call);
    if ((span->call.flags ^ outer.flags) & CALL_IS_CAPTURED)
        note_launch_again(player, stream, span);
}

HOT_INLINE void end_span(struct player *player, struct thread_view *thread, size_t level, uint8_t flags, int32_t result,
                         int64_t ns)
{
    if (unlikely(level >= thread->stack.count)) {
        recording_note_damage(player->recording, "an end has no begin");
        return;
    }
    struct span *span = &thread->stack.items[level];
    size_t above = thread->stack.count - 1 - level;
    span->flags |= flags | (above ? SPAN_CROSSED : 0);
    span->result = result;
    span->end_ns = ns;
    if (likely(!(span->flags & SPAN_LOST))) {
        struct span *parent = thread_innermost(thread, level);
        deliver(player, span_end, thread, span, parent);
    }
    if (span->kind == SPAN_CALL)
        gpu_note_call_end(player, span);
    if (span->lineage)
        lineage_release(span->lineage);
    if (unlikely(span->arguments))
        free(span->arguments);
    if (unlikely(above))
        memmove(span, span + 1, above * sizeof *span);
    thread->stack.count--;
}

static void end_all_spans(struct player *player, struct thread_view *thread, uint8_t flags, int64_t ns)
{
    while (thread->stack.count)
        end_span(player, thread, thread->stack.count - 1, flags, 0, advance_time(thread, ns));
}

static void begin_range(struct player *player, struct stream_reader *stream, const struct range_begin *range,
                        int64_t ns)
{
    struct thread_view *thread = &stream->view;
    if (player->ranges.count == OPEN_RANGES_MAX || map_find(&player->ranges, range->id)) {
        thread->events++;
        player->process.losses[LOSS_DROPPED]++;
        return;
    }
    struct span *span = map_add(&player->ranges, range->id, sizeof *span);
    start_span(player, span, SPAN_RANGE, range->annotation.name, ns);
    span->payload = payload_valid(range->annotation.payload);
    span->arguments = trailing_arguments(&stream->cursor, sizeof *range);
    span->range_id = range->id;
    count_event(player, thread);
    struct span *parent = thread_innermost(thread, thread->stack.count);
    deliver(player, span_begin, thread, span, parent);
}

static void deliver_range_end(struct player *player, struct span *span, uint8_t flags, int64_t ns)
{
    span->flags |= flags;
    span->end_ns = MAX(ns, span->begin_ns + 1);
    deliver(player, span_end, NULL, span, NULL);
    free(span->arguments);
    span->arguments = NULL;
}

static void end_range(struct player *player, const struct range_end *range, int64_t ns)
{
    struct span *span = map_find(&player->ranges, range->id);
    if (!span) {
        player->process.losses[LOSS_UNMATCHED_ENDS]++;
        return;
    }
    if (range->clipped_tick)
        deliver_range_end(player, span, SPAN_CLIPPED, timebase_ns(&player->recording->timebase, range->clipped_tick));
    else
        deliver_range_end(player, span, 0, ns);
    map_remove(&player->ranges, range->id);
}

void spans_begin_thread(struct player *player, struct stream_reader *stream)
{
    struct thread_view *thread = &stream->view;
    if (!stream->kernel_name) {
        char name[sizeof stream->cursor.header.thread_name + 1] = "";
        memcpy(name, stream->cursor.header.thread_name, sizeof name - 1);
        stream->kernel_name = text_copy_valid(name);
    }
    const char *given_name = dictionary_fact(player->process.dictionary, FACT_THREAD_NAME, thread->tid);
    thread->name = given_name ? given_name : stream->kernel_name;
    if (thread->tid == player->process.pid)
        player->main_thread = stream;
    stream->begun = true;
    *(struct stream_reader **)map_add(&player->threads, thread->tid, sizeof stream) = stream;
    deliver(player, thread_begin, thread);
}

static void end_thread(struct player *player, struct stream_reader *stream, uint8_t flags, int64_t ns)
{
    end_all_spans(player, &stream->view, flags, ns);
    stream->view.health = stream->cursor.header.health;
    stream->ended = true;
    map_remove(&player->threads, stream->view.tid);
    deliver(player, thread_end, &stream->view);
    array_free(&stream->view.stack);
}

static void play_mark(struct player *player, struct stream_reader *stream, const struct annotation *mark, int64_t ns)
{
    struct arguments *arguments = trailing_arguments(&stream->cursor, sizeof *mark);
    count_event(player, &stream->view);
    deliver(player, mark, &stream->view, ns, dictionary_label(player->process.dictionary, mark->name),
            payload_valid(mark->payload), arguments);
    free(arguments);
}

static void note_hole(struct player *player, int64_t ns)
{
    if (player->ranges.count)
        *array_push(&player->holes) = ns;
}

static void play_long_record(struct player *player, struct stream_reader *stream, int64_t ns)
{
    struct thread_view *thread = &stream->view;
    const struct dictionary *dictionary = player->process.dictionary;
    union record_body body;
    cursor_body(&stream->cursor, &body);
    switch (stream->cursor.type) {
    case RECORD_ZONE_BEGIN:
        begin_zone(player, thread, body.annotation.name, &body.annotation.payload, &stream->cursor, ns);
        break;
    case RECORD_CALL_BEGIN:
        begin_call(player, stream, &body.call, ns);
        break;
    case RECORD_END:
        end_span(player, thread, body.end.level, stream->cursor.flags & SPAN_CLIPPED, body.end.result, ns);
        break;
    case RECORD_CORRELATION:
        add_correlation(player, stream, body.correlation);
        break;
    case RECORD_CALL_ARGUMENTS:
        add_arguments(player, stream, &body.call);
        break;
    case RECORD_RANGE_BEGIN:
        begin_range(player, stream, &body.range_begin, ns);
        break;
    case RECORD_RANGE_END:
        end_range(player, &body.range_end, ns);
        break;
    case RECORD_MARK:
        play_mark(player, stream, &body.annotation, ns);
        break;
    case RECORD_COUNTER:
        count_event(player, thread);
        deliver(player, counter, thread, ns, dictionary_label(dictionary, body.annotation.name),
                body.annotation.payload.as_real);
        break;
    case RECORD_RESET:
        deliver(player, reset, ns);
        break;
    case RECORD_THREAD_END:
        end_thread(player, stream, SPAN_UNFINISHED, ns);
        break;
    case RECORD_HOLE:
        note_hole(player, ns);
        break;
    default:
        observation_deliver(player, &stream->cursor, thread, ns);
        break;
    }
}

/* Which zones ended in a hole is unknown, so all end where it begins; stand-ins take the `depth` ends that may come. */
COLD static void enter_hole(struct player *player, struct thread_view *thread, size_t depth)
{
    end_all_spans(player, thread, SPAN_UNFINISHED, thread->last_ns);
    while (thread->stack.count < MIN(depth, ZONE_MAX_DEPTH))
        *array_push(&thread->stack) = (struct span){.flags = SPAN_LOST};
}

COLD static void bridge_gap(struct player *player, struct stream_reader *stream)
{
    player_count_gap(player, stream);
    note_hole(player, stream->view.last_ns);
    enter_hole(player, &stream->view, stream->cursor.header.depth_before);
}

/* Nearly all records are short and come in long runs, which go faster with the position in registers. */
static void play_short_records(struct player *player, struct stream_reader *stream, uint64_t last_tick)
{
    struct cursor *cursor = &stream->cursor;
    struct thread_view *thread = &stream->view;
    struct timebase *timebase = &player->recording->timebase;
    const uint8_t *first = cursor->block->records + cursor->position.offset, *next = first;
    const uint8_t *end = cursor->block->records + cursor->block->size;
    uint64_t time_base = cursor->position.time_base;
    for (struct short_record record; (record = short_record_at(next, end)).size; next += record.size) {
        if (time_base + record.offset > last_tick)
            break;
        int64_t ns = advance_time(thread, timebase_ns(timebase, time_base + record.offset));
        if (record.size == SHORT_END_BYTES)
            end_span(player, thread, thread->stack.count - 1, 0, 0, ns);
        else
            begin_zone(player, thread, record.name, NULL, NULL, ns);
    }
    cursor->size = next - first;
}

bool spans_play(struct player *player, struct stream_reader *stream, uint64_t last_tick)
{
    struct cursor *cursor = &stream->cursor;
    struct thread_view *thread = &stream->view;
    bool has_more = cursor->size || cursor_next(cursor), is_at_hole = false;
    for (; has_more && cursor->tick <= last_tick; has_more = cursor_next(cursor)) {
        if (unlikely(stream->ended))
            continue;
        if (unlikely(!stream->begun))
            spans_begin_thread(player, stream);
        if (unlikely(cursor->follows_gap))
            bridge_gap(player, stream);
        is_at_hole = cursor->type == RECORD_HOLE;
        if (cursor->type == RECORD_SHORT)
            play_short_records(player, stream, last_tick);
        else
            play_long_record(player, stream,
                             advance_time(thread, timebase_ns(&player->recording->timebase, cursor->tick)));
    }
    /* At once, or samples in the hole would meet these zones. A writer that found room again has told their true ends.
     */
    if (unlikely(is_at_hole && !has_more))
        enter_hole(player, thread, thread->stack.count);
    else if (unlikely(cursor->follows_gap) && stream->begun && !stream->ended)
        bridge_gap(player, stream);
    player->latest_ns = MAX(player->latest_ns, thread->last_ns);
    return has_more;
}

static int compare_begins(const void *left, const void *right)
{
    return COMPARE((*(struct span *const *)left)->begin_ns, (*(struct span *const *)right)->begin_ns);
}

static int compare_times(const void *left, const void *right)
{
    return COMPARE(*(const int64_t *)left, *(const int64_t *)right);
}

void spans_finish(struct player *player)
{
    struct recording *recording = player->recording;
    bool window_is_closed = recording->window_closed_tick != 0;
    uint8_t flags = window_is_closed ? SPAN_CLIPPED : SPAN_UNFINISHED | SPAN_OPEN_AT_END;
    int64_t ns =
        window_is_closed ? timebase_ns(&recording->timebase, recording->window_closed_tick) : player->process.end_ns;

    ARRAY(struct span *) ranges = {0};
    struct span *range;
    map_each (range, &player->ranges)
        *array_push(&ranges) = range;
    array_sort(&ranges, compare_begins);
    array_sort(&player->holes, compare_times);
    size_t hole = 0;
    array_each (open, &ranges) {
        while (hole < player->holes.count && player->holes.items[hole] < (*open)->begin_ns)
            hole++;
        if (hole < player->holes.count) /* any thread may have ended it there */
            deliver_range_end(player, *open, SPAN_UNFINISHED, MIN(player->holes.items[hole], ns));
        else
            deliver_range_end(player, *open, flags, ns);
    }
    array_free(&ranges);

    array_each (stream, player_threads(player)) {
        if (stream->begun && !stream->ended)
            end_thread(player, stream, flags, ns);
    }
}
