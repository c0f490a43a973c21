/* The processes that are played together, which are one or a job's ranks, and the graph that they share. */
#pragma once

#include "sinks/replay/replay_totals.h"

/* One rank's part in a collective. */
struct rank_part {
    uint32_t owner;
    int64_t begin_ns, end_ns;
    node_id begin_node, end_node;
};

struct collective {
    uint64_t key;
    ARRAY(struct rank_part) ranks;
};

struct rank_group {
    struct graph graph;
    ARRAY(struct replay_totals *) ranks;
    ARRAY(struct collective) collectives;
    node_id settled; /* nodes up to this one are in the totals */
    uint64_t settled_pieces;
    size_t playing;
};

struct replay_totals *rank_group_add(struct rank_group *group, int64_t begin_ns);
/* Adds a rank to the collective of this key that ended at about the same time on other ranks. If `is_exact`, no other
 * collective has the key. */
void rank_group_add_part(struct rank_group *group, uint64_t key, bool is_exact, struct rank_part part);
/* Moves the older nodes into the totals, or all of them. */
void rank_group_settle(struct rank_group *group, bool is_final);
void rank_group_free(struct rank_group *group);

/* Must be called before a quarter of the graph's capacity is added. */
static inline void rank_group_make_room(struct rank_group *group)
{
    const struct graph *graph = &group->graph;
    if (unlikely(graph->newest - group->settled > graph->capacity / 2 ||
                 graph->piece_total - group->settled_pieces > PIECES_PER_NODE * graph->capacity / 2))
        rank_group_settle(group, false);
}
