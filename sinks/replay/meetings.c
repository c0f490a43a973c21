#include "sinks/replay/meetings.h"

#include "core/auto.h"
#include "sinks/replay/laps.h"
#include "sinks/replay/naming.h"
#include "sinks/replay/threads.h"

#define OPEN_RANGES_MAX 1024

static uint64_t number_of(const struct actor *actor, const struct span *span, const char *key)
{
    const struct payload *value = arguments_find(span->arguments, actor->follower.stats->process->dictionary, key);
    return value ? value->as_unsigned : 0;
}

static void attend(struct actor *actor, struct span *span, node_id begin, node_id end)
{
    const char *name = stats_zone_name(actor->follower.stats, row_of(actor, span));
    struct attendance attendance = {actor->account->index, span->begin_ns, graph_time(actor->graph, end), begin, end};
    bool is_numbered = number_of(actor, span, MPI_ARGUMENT_RANKS);
    bool involves_all =
        span->label.category != CATEGORY_MPI && (strcasestr(name, "all") || strcasestr(name, "barrier"));
    if (span->flags & (SPAN_CLIPPED | SPAN_UNFINISHED) || !(is_numbered || involves_all))
        return;
    /* Ranks start at different times, so with nothing better to go by, the start-up lasts until they first meet. */
    if (!actor->has_met && !actor->last_launch)
        laps_end_startup(actor->account, attendance.end_ns, end);
    actor->has_met = true;
    uint64_t key = number_of(actor, span, MPI_ARGUMENT_COMMUNICATOR) * UINT64_C(0x9e3779b97f4a7c15) +
                   number_of(actor, span, MPI_ARGUMENT_SEQUENCE);
    cast_attend(actor->cast, is_numbered ? key : naming_hash(name), is_numbered, attendance);
}

/* gloo works on threads of its own, and wakes whoever waits for the result a moment before its zone or range ends. */
static bool woke_the_lead(const struct actor *actor, const struct span *span)
{
    int64_t woken_ns = graph_time(actor->graph, actor->pause.end);
    int64_t pause_ns = woken_ns - graph_time(actor->graph, actor->pause.begin);
    return graph_node(actor->graph, actor->pause.begin) && span->begin_ns <= woken_ns - pause_ns / 2 &&
           span->end_ns >= woken_ns && span->end_ns - woken_ns <= pause_ns / 4;
}

static void finish(struct actor *actor, struct host_thread *thread, struct span *span, node_id begin)
{
    bool is_awaited = thread != actor->lead && woke_the_lead(actor, span);
    struct node node = {is_awaited ? graph_time(actor->graph, actor->pause.end) : span->end_ns, .after = begin,
                        .place = naming_zone(actor, row_of(actor, span))->place, .frees = FIX(LATE_RANK)};
    node_id end = thread ? threads_add(actor, thread, node) : graph_add(actor->graph, node, span->begin_ns);
    attend(actor, span, begin, end);
    if (is_awaited) {
        struct node *pause = graph_node(actor->graph, actor->pause.end);
        pause->after = actor->pause.begin;
        pause->piece_count = 0;
        graph_await(actor->graph, actor->pause.end, end);
        actor->pause.begin = 0;
    } else if (!thread) {
        threads_note_errand(actor, (struct errand){.end = end, .end_ns = span->end_ns, .is_collective = true});
    }
}

void meetings_begin_zone(struct actor *actor, struct host_thread *thread, const struct span *zone)
{
    if (thread->collective)
        return;
    thread->collective = threads_cut(actor, thread, zone->begin_ns);
    actor->collectives_under_way++;
    cast_make_room(actor->cast);
}

void meetings_end_zone(struct actor *actor, struct host_thread *thread, struct span *zone)
{
    if (!(naming_zone(actor, row_of(actor, zone))->role & ZONE_IS_COLLECTIVE))
        return;
    if (thread->stretch_ns <= zone->begin_ns) /* else it made CUDA calls, whose nodes must stay */
        finish(actor, thread, zone, thread->collective);
    thread->collective = 0;
    thread->stretch_ns = zone->end_ns;
    actor->collectives_under_way--;
    cast_make_room(actor->cast);
}

void meetings_begin_range(struct actor *actor, struct host_thread *thread, const struct span *range)
{
    if (thread->call.level || actor->open_ranges.count >= OPEN_RANGES_MAX)
        return;
    node_id begin = threads_cut(actor, thread, range->begin_ns);
    *(node_id *)map_add(&actor->open_ranges, range->range_id, sizeof begin) = begin;
    actor->collectives_under_way++;
    cast_make_room(actor->cast);
}

void meetings_end_range(struct actor *actor, struct span *range)
{
    const node_id *begin = map_find(&actor->open_ranges, range->range_id);
    if (!begin)
        return;
    finish(actor, NULL, range, *begin);
    map_remove(&actor->open_ranges, range->range_id);
    actor->collectives_under_way--;
    cast_make_room(actor->cast);
}
