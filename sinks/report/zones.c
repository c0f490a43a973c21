/* Gives each zone and range its row and its frame, and totals them. */
#include "sinks/report/analysis.h"

#include "core/meanings.h"

static void begin_root(struct process_stats *stats, struct span *root)
{
    struct span_notes *notes = notes_of(root);
    if (notes->flags & NOTE_IN_ROOT) {
        notes->flags |= NOTE_TRANSPARENT | NOTE_REPEATS_ROOT;
        return;
    }
    notes->flags |= NOTE_IN_ROOT;
    if (!stats->frame) {
        notes->flags |= NOTE_IS_ROOT;
        notes_set_frame(stats, notes, frames_begin_root(stats, root));
    }
}

static inline bool is_folded(const struct process_stats *stats, const struct span_notes *notes)
{
    return unlikely(stats->tables.zones.rows.items[zone_of(stats, notes)].name == NAME_FOLDED);
}

/* Gives the thread's open spans from `level` on new rows, beneath `outer`. */
COLD static void place_again(struct process_stats *stats, const struct thread_view *thread, size_t level,
                             uint32_t outer, size_t rows_max)
{
    for (struct span *span = thread->stack.items + level; span < thread->stack.items + thread->stack.count; span++) {
        struct span_notes *notes = notes_of(span);
        notes->zone = outer;
        if (span->kind != SPAN_ZONE || span->flags & SPAN_LOST || notes->flags & NOTE_REPEATS_ROOT)
            continue;
        notes->zone =
            row_table_add(&stats->tables.zones, outer, row_name_of(&stats->row_names, span->label.text), rows_max);
        notes->flags = (notes->flags & ~NOTE_TRANSPARENT) | (notes->zone == outer ? NOTE_TRANSPARENT : 0);
        outer = notes->zone;
    }
}

/* Brings the open zones out of "(other)", now that they have turned out to matter. */
COLD static void unfold(struct process_stats *stats, const struct thread_view *thread)
{
    size_t level = 0;
    while (level < thread->stack.count && !is_folded(stats, notes_of(&thread->stack.items[level])))
        level++;
    if (level < thread->stack.count && stats->tables.zones.rows.count <= ZONE_ROWS_MAX) {
        uint32_t folded = zone_of(stats, notes_of(&thread->stack.items[level]));
        place_again(stats, thread, level, stats->tables.zones.rows.items[folded].parent, ZONE_ROWS_MAX);
    }
}

static void begin_call(struct process_stats *stats, const struct thread_view *thread, struct span *call)
{
    struct span_notes *notes = notes_of(call);
    if (is_folded(stats, notes) && !(call->flags & SPAN_BORROWS_ZONE) && call->call.kind != CALL_OTHER)
        unfold(stats, thread);
    if (call->call.kind != CALL_OTHER)
        extra_zones_give(stats, thread, notes);
    cuda_call_begin(stats, thread, call);
}

HOT_INLINE void begin_span(struct process_stats *stats, const struct thread_view *thread, struct span *span,
                           struct span *parent)
{
    struct span_notes *notes = notes_of(span);
    unsigned role = role_of(stats, span->label.text);
    if (span->kind == SPAN_CALL && span->call.kernel && !(span->call.flags & CALL_IS_CAPTURED) &&
        role_of(stats, span->call.kernel) & ROLE_FRAME_KERNEL)
        role |= ROLE_FRAME;
    if (unlikely(role & ROLE_FRAME) && !(span->flags & SPAN_CLIPPED)) {
        frames_start_next(stats, span->begin_ns);
        notes->flags = NOTE_STARTS_FRAME;
    }

    /* A range may outlast the zone where it began, so it is no part of it. */
    const struct span_notes *around = parent && span->kind != SPAN_RANGE ? notes_of(parent) : NULL;
    if (around) {
        notes->zone = zone_of(stats, around);
        notes->flags |= around->flags & NOTE_IN_ROOT;
    }
    bool inherits_frame = around && around->flags & NOTE_IN_ROOT && !stats->frame;
    notes_set_frame(stats, notes, inherits_frame ? around->frame : stats->frames.current);
    if (span->kind == SPAN_CALL) {
        begin_call(stats, thread, span);
        return;
    }

    /* A chosen root takes the place of the program's own. */
    if (unlikely(stats->root ? role & ROLE_ROOT : span->flags & SPAN_ROOT))
        begin_root(stats, span);
    if (unlikely(notes->flags & NOTE_TRANSPARENT))
        return;
    uint32_t outer = notes->zone;
    notes->zone = row_table_find(&stats->tables.zones, outer, row_name_of(&stats->row_names, span->label.text));
    if (unlikely(notes->zone == outer)) /* inside a folded row */
        notes->flags |= NOTE_TRANSPARENT;
    if (unlikely(span->kind == SPAN_RANGE))
        extra_zones_begin_range(stats, thread, span);
    else if (unlikely(thread->tid == stats->idleness.tid))
        idleness_move(stats, notes->zone, span->begin_ns);
}

/* Zones of different NVTX domains may cross, so only the time that no earlier one covered is added. */
static inline void cover(struct span_notes *outer, int64_t begin_ns, int64_t end_ns)
{
    outer->inner_ns += MAX(end_ns - MAX(begin_ns, outer->inner_end_ns), 0);
    outer->inner_end_ns = end_ns;
}

/* A zone that outlasts this one is no part of it. Recordings of version 1 keep the paths that their reports had. */
COLD static void part_from_crossing(struct process_stats *stats, const struct thread_view *thread, struct span *zone,
                                    struct span *parent)
{
    if (stats->recording->identity.version != 1)
        place_again(stats, thread, zone + 1 - thread->stack.items,
                    parent ? zone_of(stats, notes_of(parent)) : WHOLE_RUN, ROWS_MAX);
    else if (zone[1].kind == SPAN_ZONE && !(zone[1].flags & SPAN_LOST))
        cover(notes_of(zone), zone[1].begin_ns, zone->end_ns);
}

static uint64_t key_of_open_zone(const struct thread_view *thread, const struct span *zone)
{
    return (uint64_t)zone->begin_ns * NAME_MAX_COUNT ^ thread->tid;
}

/* A zone around warm-up frames does not count their time, so that it stays the sum of its parts. Returns that time. */
COLD static int64_t pass_on_warmup(struct process_stats *stats, const struct thread_view *thread, struct span *zone,
                                   struct span *outer)
{
    const int64_t *inside = map_find(&stats->warmup_inside, key_of_open_zone(thread, zone));
    int64_t ns = notes_of(zone)->flags & NOTE_WARMUP ? zone->end_ns - zone->begin_ns : inside ? *inside : 0;
    map_remove(&stats->warmup_inside, key_of_open_zone(thread, zone));
    if (outer && !(notes_of(outer)->flags & NOTE_WARMUP)) {
        notes_of(outer)->flags |= NOTE_HOLDS_WARMUP;
        *(uint64_t *)map_add(&stats->warmup_inside, key_of_open_zone(thread, outer), sizeof ns) += ns;
    }
    return MAX(MIN(ns, zone->end_ns - zone->begin_ns), 0);
}

static inline void add_zone(struct process_stats *stats, struct span *span, int64_t warmup_ns)
{
    const struct span_notes *notes = notes_of(span);
    struct row *row = &stats->tables.zones.rows.items[zone_of(stats, notes)];
    if (likely(!is_left_out(stats, notes, span->begin_ns))) {
        row->sums.ranges += span->kind == SPAN_RANGE;
        if (stats_add_span(stats, row, span, warmup_ns))
            stats_add(stats, row, METRIC_SELF_NS, notes->frame,
                      MAX(span->end_ns - span->begin_ns - notes->inner_ns, 0));
    } else if (span->begin_ns < stats->from_ns && span->end_ns > stats->reset_ns && !(notes->flags & NOTE_WARMUP)) {
        row->sums.partial_calls++;
        row->sums.partial_ns += MAX(MIN(span->end_ns, stats->until_ns) - stats->reset_ns, 0);
    }
}

HOT_INLINE void end_zone(struct process_stats *stats, const struct thread_view *thread, struct span *span,
                         struct span *parent)
{
    struct span_notes *notes = notes_of(span);
    struct span *outer = parent && parent->kind == SPAN_ZONE ? parent : NULL;
    int64_t warmup_ns = 0;
    if (unlikely(span->kind == SPAN_RANGE)) {
        extra_zones_end_range(stats, span);
    } else {
        if (unlikely(span->end_ns - span->begin_ns >= LONG_ZONE_NS) && is_folded(stats, notes))
            unfold(stats, thread);
        if (unlikely(span->flags & SPAN_CROSSED))
            part_from_crossing(stats, thread, span, parent);
        if (unlikely(notes->flags & (NOTE_WARMUP | NOTE_HOLDS_WARMUP)))
            warmup_ns = pass_on_warmup(stats, thread, span, outer);
    }
    if (unlikely(notes->flags & NOTE_TRANSPARENT)) {
        if (outer)
            notes_of(outer)->inner_ns += notes->inner_ns;
        return;
    }
    if (outer)
        cover(notes_of(outer), span->begin_ns, span->end_ns);
    if (thread && unlikely(thread->tid == stats->idleness.tid) && !(span->flags & SPAN_CROSSED))
        idleness_move(stats, parent ? zone_of(stats, notes_of(parent)) : WHOLE_RUN, span->end_ns);
    add_zone(stats, span, warmup_ns);
}

void zones_span_begin(struct sink *sink, const struct thread_view *thread, struct span *span, struct span *parent)
{
    struct process_stats *stats = stats_of(sink);
    begin_span(stats, thread, span, parent);
    tell_followers(&stats->span_followers, span_begin, thread, span, parent);
}

void zones_span_end(struct sink *sink, const struct thread_view *thread, struct span *span, struct span *parent)
{
    struct process_stats *stats = stats_of(sink);
    if (unlikely(span->flags & SPAN_OPEN_AT_END))
        processes_note_open_span(stats, span);
    if (span->kind == SPAN_CALL)
        cuda_call_end(stats, span, parent);
    else
        end_zone(stats, thread, span, parent);
    for (size_t index = 0; unlikely(span->result) && index < stats->followers.count; index++) {
        if (stats->followers.items[index]->call_failed)
            stats->followers.items[index]->call_failed(stats->followers.items[index], span);
    }
    tell_followers(&stats->span_followers, span_end, thread, span, parent);
    if (unlikely(notes_of(span)->flags & NOTE_IS_ROOT))
        frames_end_root(stats, span);
}

size_t zones_count_of_work(const struct process_stats *stats)
{
    size_t count = 0;
    for (uint32_t zone = 1; zone < stats->tables.zones.rows.count; zone++)
        count += !name_means(stats_zone_name(stats, zone), MEANS_COLLECTION);
    return count;
}
