#include "sinks/replay/rank_group.h"

#include <stdio.h>
#include <string.h>

#define FEWEST_NODES (1 << 16)
#define MOST_NODES (1 << 19)
#define NODES_PER_RANK (1 << 15)
#define COLLECTIVES_SEARCHED 256
/* Ranks leave a collective this close together, or within a quarter of its length. */
#define LEAVING_NS NS_PER_MS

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

node_id rank_group_node_at(const struct rank_group *group, struct rank_part part, int64_t ns)
{
    node_id id = part.end_node;
    const struct node *node = graph_node(&group->graph, id);
    while (node && node->after > part.begin_node && graph_time(&group->graph, node->after) > ns)
        node = graph_node(&group->graph, id = node->after);
    return node && !node->is_call && id != part.begin_node ? id : 0;
}

void rank_group_await(struct rank_group *group, struct rank_part part, node_id awaited)
{
    node_id id = rank_group_node_at(group, part, graph_time(&group->graph, awaited));
    struct node *node = graph_node(&group->graph, id);
    if (!node || node->progress)
        return;
    node->frees |= FIX(LATE_RANK);
    node->piece_count = 0;
    graph_await(&group->graph, id, awaited);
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
        snprintf(sum->other_name, sizeof sum->other_name, other->rank >= 0 ? "rank %d" : "process %d",
                 other->rank >= 0 ? other->rank : (int)other->pid);
    }
    wait_sum_add(sum, end->place, late.begin_ns - waiter.begin_ns);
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
