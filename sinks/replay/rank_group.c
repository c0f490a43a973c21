#include "sinks/replay/rank_group.h"

#include "sinks/replay/candidates.h"
#include "sinks/replay/intervals.h"
#include "sinks/replay/messages.h"
#include "sinks/replay/paths.h"
#include "sinks/replay/teams.h"

#include <stdio.h>
#include <string.h>

#define FEWEST_NODES (1 << 16)
#define MOST_NODES (1 << 19)
#define NODES_PER_RANK (1 << 15)
#define COLLECTIVES_SEARCHED 256
/* Ranks leave a collective this close together, or within a quarter of its length. */
#define LEAVING_NS NS_PER_MS
#define MOST_STAND_INS 8
#define CALL_FIXES (FIX(SYNCS) | FIX(ALLOCATIONS) | FIX(SLOW_CALLS))

struct replay_totals *rank_group_add(struct rank_group *group, int rank, int64_t begin_ns)
{
    struct graph *graph = &group->graph;
    struct replay_totals *totals = memory_new(sizeof *totals);
    totals->index = group->ranks.count;
    totals->rank = rank;
    group->rank_count += rank >= 0;
    totals->undecided_from_ns = totals->steady_interval_ns = totals->steady_from_ns = totals->steady_until_ns = NEVER;
    *array_push(&group->ranks) = totals;
    group->playing++;
    if (!graph->capacity) {
        graph->capacity = FEWEST_NODES;
        graph->origin_ns = begin_ns;
    }
    if (!graph->nodes && graph->capacity < MIN(MOST_NODES, NODES_PER_RANK * group->ranks.count))
        graph->capacity *= 2;
    return totals;
}

/* Counting would go wrong where ranks start recording at different times, or belong to different groups. */
static bool belongs(const struct collective *collective, const struct rank_part *new)
{
    array_each (rank, &collective->ranks) {
        if (rank->owner == new->owner)
            return false;
    }
    const struct rank_part *first = collective->ranks.items;
    int64_t length_ns = MAX(first->end_ns - first->begin_ns, new->end_ns - new->begin_ns);
    return new->begin_ns < first->end_ns &&
           first->begin_ns < new->end_ns &&llabs(new->end_ns - first->end_ns) <= MAX(LEAVING_NS, length_ns / 4);
}

void rank_group_add_part(struct rank_group *group, uint64_t key, bool is_exact, struct rank_part part)
{
    if (group->ranks.count < 2)
        return;
    struct collective *found = NULL;
    size_t count = group->collectives.count;
    for (size_t index = count; index-- > count - MIN(count, COLLECTIVES_SEARCHED) && !(found && is_exact);) {
        struct collective *collective = &group->collectives.items[index];
        if (collective->key == key && (is_exact || belongs(collective, &part)))
            found = collective;
    }
    if (!found) {
        found = array_push(&group->collectives);
        *found = (struct collective){.key = key};
    }
    *array_push(&found->ranks) = part;
}

void rank_group_count_wait(const struct rank_group *group, struct replay_totals *waiter, struct replay_totals *late,
                           int64_t ns, int64_t waited_ns)
{
    if (totals_phase_at(late, ns) == PHASE_STARTUP && late->sums.has_frames)
        return;
    waiter->sums.waited_ns += waited_ns;
    late->sums.caused_ns += waited_ns / MAX(group->rank_count - 1, 1);
}

void rank_group_note_chain(struct rank_group *group, struct rank_part waiter, struct rank_part late)
{
    const struct replay_totals *own = group->ranks.items[waiter.owner], *other = group->ranks.items[late.owner];
    const struct node *end = graph_node(&group->graph, waiter.end_node);
    uint64_t key = key_of_pair(own->lead_key, other->lead_key);
    if (!end || late.begin_ns <= waiter.begin_ns ||
        (group->wait_sums.count >= WAIT_SUMS_MAX && !map_find(&group->wait_sums, key)))
        return;
    struct wait_sum *sum = map_add(&group->wait_sums, key, sizeof *sum);
    if (!sum->ns) {
        *sum = (struct wait_sum){.owner = waiter.owner, .tid = own->pid};
        snprintf(sum->other_name, sizeof sum->other_name, "rank %d", other->rank);
    }
    wait_sum_add(sum, end->place, late.begin_ns - waiter.begin_ns);
}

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
        graph_await(&group->graph, rank->end_node, all_came);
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

void rank_group_settle(struct rank_group *group, bool is_final)
{
    struct graph *graph = &group->graph;
    node_id last = is_final ? graph->newest : last_to_settle(group);
    array_each (totals, &group->ranks)
        intervals_find_phases(*totals, is_final);
    join_collectives(group, last);
    messages_match(group, last);
    int64_t until_ns = is_final ? NEVER : graph_time(graph, last);
    node_id stand_in = is_final ? 0 : teams_stand_in(group);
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
}

void rank_group_free(struct rank_group *group)
{
    if (!group)
        return;
    graph_free_nodes(&group->graph);
    places_free(&group->graph.places);
    array_each (totals, &group->ranks)
        totals_free(*totals);
    array_free(&group->ranks);
    array_each (collective, &group->collectives)
        array_free(&collective->ranks);
    array_free(&group->collectives);
    array_free(&group->messages);
    array_free(&group->active);
    map_free(&group->threads);
    map_free(&group->wait_sums);
    map_free(&group->stretches);
    causes_free(&group->graph.causes);
    free(group);
}
