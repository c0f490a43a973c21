/* Replays the older nodes and adds them to the totals, so that the graph can drop them. */
#pragma once

#include "sinks/replay/rank_group.h"

/* With `is_final`, all of them. */
void settle_nodes(struct rank_group *group, bool is_final);

/* Must be called before a quarter of the graph's capacity is added. */
static inline void settle_make_room(struct rank_group *group)
{
    const struct graph *graph = &group->graph;
    if (unlikely(graph->newest - group->settled > graph->capacity / 2 ||
                 graph->piece_total - group->settled_pieces > PIECES_PER_NODE * graph->capacity / 2))
        settle_nodes(group, false);
}
