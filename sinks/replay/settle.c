#include "sinks/replay/settle.h"

#include "sinks/replay/candidates.h"
#include "sinks/replay/intervals.h"
#include "sinks/replay/messages.h"
#include "sinks/replay/paths.h"
#include "sinks/replay/process_replay.h"

#define MOST_STAND_INS 8
#define CALL_FIXES (FIX(SYNCS) | FIX(ALLOCATIONS) | FIX(SLOW_CALLS))

/* Makes every rank wait for the last, unless it left before that one came, as the root of a broadcast may. */
static void join_collective(struct rank_group *group, const struct collective *collective)
{
    const struct rank_part *last = collective->ranks.items;
    node_id all_came = 0;
    array_each (rank, &collective->ranks) {
        last = rank->begin_ns > last->begin_ns ? rank : last;
        all_came = graph_join(&group->graph, all_came, rank->begin_node);
    }
    struct replay_totals *late = group->ranks.items[last->owner];
    bool counts = totals_phase_at(late, last->begin_ns) == PHASE_STEADY;
    uint64_t waited_ns = 0;
    array_each (rank, &collective->ranks) {
        struct replay_totals *totals = group->ranks.items[rank->owner];
        totals->sums.collectives += counts;
        if (rank->end_ns <= last->begin_ns)
            continue;
        rank_group_await(group, *rank, all_came);
        rank_group_note_chain(group, *rank, *last);
        /* Several collectives may be under way at once, and their waits count once. */
        int64_t ns = counts ? MAX(last->begin_ns - MAX(rank->begin_ns, totals->waited_until_ns), 0) : 0;
        totals->waited_until_ns = MAX(totals->waited_until_ns, last->begin_ns);
        totals->sums.waited_ns += ns;
        waited_ns += ns;
    }
    late->sums.came_last += counts;
    late->sums.caused_ns += waited_ns / (collective->ranks.count - 1);
}

static void join_collectives(struct rank_group *group, node_id last)
{
    size_t kept = 0;
    array_each (collective, &group->collectives) {
        if (collective->ranks.items[0].end_node > last) {
            group->collectives.items[kept++] = *collective;
            continue;
        }
        if (collective->ranks.count > 1)
            join_collective(group, collective);
        array_free(&collective->ranks);
    }
    group->collectives.count = kept;
}

static void settle_node(struct rank_group *group, node_id id, const struct node *node)
{
    struct graph *graph = &group->graph;
    const struct replayed_times *done = graph_replay(graph, id);
    if (!node->interval && !(node->fixes & CALL_FIXES))
        return;
    struct replay_totals *totals = group->ranks.items[graph_place(graph, node->place)->key.owner];
    struct interval *interval = intervals_find(totals, node->interval);
    if (interval)
        times_raise(&interval->done, done);
    int64_t begin_ns = graph_time(graph, node->after);
    if (node->fixes & CALL_FIXES && node->is_call && begin_ns) {
        struct place_sums *sums = totals_at(totals, node->place, totals_phase_at(totals, begin_ns), node->fixes);
        sums->total_ns += node->ns - begin_ns;
        sums->calls++;
    }
}

/* The newest quarter stays, to show what the rest led to. */
static node_id last_to_settle(const struct rank_group *group)
{
    const struct graph *graph = &group->graph;
    node_id last = MAX(graph->newest - MIN(graph->newest, graph->capacity / 4), group->settled + 1);
    while (last < graph->newest && graph->piece_total - graph_node(graph, last)->first_piece > graph->capacity)
        last++;
    return last;
}

/* The node at which a long wait is most likely to turn out to end, for tracing its path meanwhile; or 0. */
static node_id find_stand_in(const struct rank_group *group)
{
    if (graph_node(&group->graph, group->linked) && group->linked > group->settled)
        return group->linked;
    const struct host_thread *busiest = NULL;
    array_each (key, &group->active) {
        const struct host_thread *thread = threads_by_key(group, *key);
        if (thread && !thread->links.ended_ns && thread->node > group->settled &&
            (!busiest || thread->links.busy > busiest->links.busy))
            busiest = thread;
    }
    return busiest ? busiest->node : 0;
}

void settle_nodes(struct rank_group *group, bool is_final)
{
    struct graph *graph = &group->graph;
    node_id last = is_final ? graph->newest : last_to_settle(group);
    array_each (totals, &group->ranks)
        intervals_find_phases(*totals, is_final);
    join_collectives(group, last);
    messages_match(group, last);
    int64_t until_ns = is_final ? NEVER : graph_time(graph, last);
    node_id stand_in = is_final ? 0 : find_stand_in(group);
    int stand_ins = 0;
    array_each (totals, &group->ranks)
        paths_trace(*totals, graph, (*totals)->is_blocked && stand_ins++ < MOST_STAND_INS ? stand_in : 0, until_ns);
    candidates_choose(group);
    while (group->settled < last) {
        const struct node *node = graph_node(graph, ++group->settled);
        if (node) {
            settle_node(group, group->settled, node);
            group->settled_pieces = node->first_piece + node->piece_count;
        }
    }
    array_each (totals, &group->ranks) {
        paths_explain_delays(*totals, graph, last);
        intervals_add_up(*totals, graph, last, is_final);
    }
    graph_keep_gains(graph);
}
