/* The processes that are played together, which are one or a job's ranks, and the graph that they share. */
#pragma once

#include "sinks/replay/account.h"

/* One rank's part in a collective. */
struct attendance {
    uint32_t owner;
    int64_t begin_ns, end_ns;
    node_id begin_node, end_node;
};

struct meeting {
    uint64_t key;
    ARRAY(struct attendance) ranks;
};

struct cast {
    struct graph graph;
    ARRAY(struct account *) accounts;
    ARRAY(struct meeting) meetings;
    node_id settled; /* nodes up to this one are in the accounts */
    uint64_t settled_pieces;
    size_t playing;
};

struct account *cast_add(struct cast *cast, int64_t begin_ns);
/* Adds a rank to the collective of this key that ended at about the same time on other ranks. If `is_exact`, no other
 * collective has the key. */
void cast_attend(struct cast *cast, uint64_t key, bool is_exact, struct attendance attendance);
/* Moves the older nodes into the accounts, or all of them. */
void cast_settle(struct cast *cast, bool is_final);
void cast_free(struct cast *cast);

/* Must be called before a quarter of the graph's capacity is added. */
static inline void cast_make_room(struct cast *cast)
{
    const struct graph *graph = &cast->graph;
    if (unlikely(graph->newest - cast->settled > graph->capacity / 2 ||
                 graph->piece_total - cast->settled_pieces > PIECES_PER_NODE * graph->capacity / 2))
        cast_settle(cast, false);
}
