#include "sinks/replay/collectives.h"

#include "core/auto.h"
#include "sinks/replay/intervals.h"
#include "sinks/replay/naming.h"
#include "sinks/replay/settle.h"
#include "sinks/replay/threads.h"

#define OPEN_RANGES_MAX 1024
#define PEERS_LAST_CALLS 64

static uint64_t number_of(const struct process_replay *replay, const struct span *span, const char *key)
{
    const struct payload *value = arguments_find(span->arguments, replay->follower.stats->process->dictionary, key);
    return value ? value->as_unsigned : 0;
}

/* MPI_Wait does not say whom it waits for, but the calls before it do. */
static void add_message_call(struct process_replay *replay, const struct span *span, struct rank_part part)
{
    const struct payload *peer =
        arguments_find(span->arguments, replay->follower.stats->process->dictionary, MPI_ARGUMENT_PEER);
    if (++replay->message_calls % PEERS_LAST_CALLS == 0) {
        replay->peers[1] = replay->peers[0];
        replay->peers[0] = 0;
    }
    if (peer)
        replay->peers[0] |= peer->as_signed < 0 ? UINT64_MAX : UINT64_C(1) << (peer->as_unsigned & 63);
    *array_push(&replay->group->messages) = (struct message_call){part, replay->peers[0] | replay->peers[1]};
}

static void attend(struct process_replay *replay, struct span *span, node_id begin, node_id end)
{
    const char *name = stats_zone_name(replay->follower.stats, row_of(replay, span));
    struct rank_part part = {replay->totals->index, span->begin_ns, graph_time(replay->graph, end), begin, end};
    bool is_numbered = number_of(replay, span, MPI_ARGUMENT_RANKS);
    bool may_involve_all =
        span->label.category != CATEGORY_MPI ||
        arguments_find(span->arguments, replay->follower.stats->process->dictionary, MPI_ARGUMENT_RANKS);
    bool involves_all = may_involve_all && name_meanings(name, MEANINGS_COLLECTIVE);
    if (span->flags & (SPAN_CLIPPED | SPAN_UNFINISHED))
        return;
    if (!is_numbered && !involves_all) {
        if (span->label.category == CATEGORY_MPI && replay->group->rank_count > 1)
            add_message_call(replay, span, part);
        return;
    }
    /* Ranks start at different times, so with nothing better to go by, the start-up lasts until they first meet. */
    if (!replay->has_met && !replay->last_launch)
        intervals_end_startup(replay->totals, part.end_ns, end);
    replay->has_met = true;
    uint64_t key = number_of(replay, span, MPI_ARGUMENT_COMMUNICATOR) * UINT64_C(0x9e3779b97f4a7c15) +
                   number_of(replay, span, MPI_ARGUMENT_SEQUENCE);
    rank_group_add_part(replay->group, is_numbered ? key : naming_hash(name), is_numbered, part);
}

/* gloo works on threads of its own, and wakes whoever waits for the result a moment before its zone or range ends. */
static bool woke_the_lead(const struct process_replay *replay, const struct span *span)
{
    int64_t woken_ns = graph_time(replay->graph, replay->pause.end);
    int64_t pause_ns = woken_ns - graph_time(replay->graph, replay->pause.begin);
    return graph_node(replay->graph, replay->pause.begin) && span->begin_ns <= woken_ns - pause_ns / 2 &&
           span->end_ns >= woken_ns && span->end_ns - woken_ns <= pause_ns / 4;
}

static void finish(struct process_replay *replay, struct host_thread *thread, struct span *span, node_id begin)
{
    bool is_awaited = thread != replay->lead && woke_the_lead(replay, span);
    struct node node = {is_awaited ? graph_time(replay->graph, replay->pause.end) : span->end_ns, .after = begin,
                        .place = naming_zone(replay, row_of(replay, span))->place, .frees = FIX(LATE_RANK)};
    node_id end = thread ? threads_add(replay, thread, node) : graph_add(replay->graph, node, span->begin_ns);
    attend(replay, span, begin, end);
    if (is_awaited) {
        struct node *pause = graph_node(replay->graph, replay->pause.end);
        pause->after = replay->pause.begin;
        pause->piece_count = 0;
        graph_await(replay->graph, replay->pause.end, end);
        replay->pause.begin = 0;
    } else if (!thread) {
        threads_note_handoff(replay, (struct handoff){.end = end, .end_ns = span->end_ns, .is_collective = true});
    }
}

void collectives_begin_zone(struct process_replay *replay, struct host_thread *thread, const struct span *zone)
{
    if (thread->collective)
        return;
    thread->collective = threads_cut(replay, thread, zone->begin_ns);
    replay->collectives_under_way++;
    settle_make_room(replay->group);
}

void collectives_end_zone(struct process_replay *replay, struct host_thread *thread, struct span *zone)
{
    if (!(naming_zone(replay, row_of(replay, zone))->role & ZONE_IS_COLLECTIVE))
        return;
    if (thread->stretch_ns <= zone->begin_ns) /* else it made CUDA calls, whose nodes must stay */
        finish(replay, thread, zone, thread->collective);
    else if (zone->label.category == CATEGORY_MPI) /* which blocks all the same, unlike a call of NCCL */
        attend(replay, zone, thread->collective, threads_cut(replay, thread, zone->end_ns));
    thread->collective = 0;
    thread->stretch_ns = zone->end_ns;
    replay->collectives_under_way--;
    settle_make_room(replay->group);
}

void collectives_begin_range(struct process_replay *replay, struct host_thread *thread, const struct span *range)
{
    if (thread->call.level || replay->open_ranges.count >= OPEN_RANGES_MAX)
        return;
    node_id begin = threads_cut(replay, thread, range->begin_ns);
    *(node_id *)map_add(&replay->open_ranges, range->range_id, sizeof begin) = begin;
    replay->collectives_under_way++;
    settle_make_room(replay->group);
}

void collectives_end_range(struct process_replay *replay, struct span *range)
{
    const node_id *begin = map_find(&replay->open_ranges, range->range_id);
    if (!begin)
        return;
    finish(replay, NULL, range, *begin);
    map_remove(&replay->open_ranges, range->range_id);
    replay->collectives_under_way--;
    settle_make_room(replay->group);
}
