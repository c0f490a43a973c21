/* What waited for what, over the latest part of the run. A node begins when both of the nodes before it are done, and
 * then takes its own time. Only the newest are kept, so memory is bounded whatever the run's length. */
#pragma once

#include "sinks/replay/places.h"

typedef uint64_t node_id; /* 0 is none */

struct node {
    int64_t ns;     /* when it was done */
    int64_t own_ns; /* since the later of the two. Skew between clocks can make it negative */
    node_id after;  /* on its own thread or stream */
    node_id awaited;
    uint64_t first_piece;
    uint32_t piece_count; /* 0 if all its time is `place`'s */
    place_id place;
    place_id sampled;  /* the stack that stands for its pieces in zones, which come faster than samples; or 0 */
    uint32_t interval; /* of GPU work: the low bits of one more than the interval that launched it */
    fix_set fixes;     /* those that remove its own time, unless the place names others */
    fix_set frees;     /* those under which it does not wait for `awaited` */
    bool is_call;      /* it ends a CUDA call that began at `after` */
    uint8_t progress;
    uint8_t spare;  /* the share of its time that idle threads could take over, out of SPARE_WHOLE */
    bool is_serial; /* though they never run its code */
};

/* When something is done in each replay, counted from the graph's origin. */
struct replayed_times {
    double ns[REPLAYS];
};

/* How far ahead of the real run a process is. Few nodes need that, so it is worked out on demand. */
struct gain {
    node_id latest; /* its latest replayed node, unless `lead` is up to date */
    struct replayed_times lead;
};

struct graph {
    struct places places;
    struct causes causes;
    struct node *nodes;
    struct replayed_times *times;
    struct piece *pieces;
    size_t capacity; /* of nodes: a power of two, which may be set until the first is added */
    node_id newest, newest_replayed;
    uint64_t piece_total;
    int64_t origin_ns;
    ARRAY(struct gain) gains; /* by owner */
    ARRAY(node_id) to_replay;
};

#define PIECES_PER_NODE 4
#define SPARE_WHOLE 240

/* NULL if it is none, or no longer kept. */
static inline struct node *graph_node(const struct graph *graph, node_id id)
{
    return id && graph->newest - id < graph->capacity ? &graph->nodes[id & (graph->capacity - 1)] : NULL;
}

/* The rings are larger than a core's cache, and are walked nearly in order. */
#define NODES_AHEAD 12

static inline void graph_prefetch(const struct graph *graph, node_id id)
{
    __builtin_prefetch(&graph->nodes[id & (graph->capacity - 1)], true);
}

/* 0 if it is none, or no longer kept. */
static inline int64_t graph_time(const struct graph *graph, node_id id)
{
    const struct node *node = graph_node(graph, id);
    return node ? node->ns : 0;
}

static inline struct place *graph_place(const struct graph *graph, place_id place)
{
    return &graph->places.all.items[place];
}

/* The one that it had to wait for longest. */
static inline node_id graph_cause(const struct graph *graph, const struct node *node)
{
    return graph_time(graph, node->awaited) > graph_time(graph, node->after) ? node->awaited : node->after;
}

/* The place that says what code ran in one of the node's pieces. */
static inline place_id graph_standing(const struct graph *graph, const struct node *node, place_id id)
{
    const struct place *place = graph_place(graph, id);
    return node->sampled && !place->key.sampled && !place->name && place->key.kind != STEP_COMMUNICATION ? node->sampled
                                                                                                         : id;
}

static inline fix_set graph_fixes(const struct graph *graph, const struct node *node, place_id id)
{
    const struct place *place = graph_place(graph, id);
    return (place->key.fixes ?: node->fixes) | place->further_fixes |
           graph_place(graph, graph_standing(graph, node, id))->further_fixes;
}

/* Every node has at least one. */
static inline struct piece graph_piece(const struct graph *graph, const struct node *node, uint32_t index)
{
    size_t capacity = PIECES_PER_NODE * graph->capacity;
    if (!node->piece_count || graph->piece_total - node->first_piece > capacity)
        return (struct piece){node->place, index ? 0 : node->own_ns};
    return graph->pieces[(node->first_piece + index) & (capacity - 1)];
}

/* Takes its times, links, place and fixes. Its own time starts no earlier than `since_ns`. */
node_id graph_add(struct graph *graph, struct node node, int64_t since_ns);
/* Gives the newest node as much of the end of the list as its own time holds. */
void graph_set_pieces(struct graph *graph, const pieces *list);
/* A node that is done when both are. Either may be none. */
node_id graph_join(struct graph *graph, node_id one, node_id other);
/* Makes a node of one place wait for another, which may be newer. */
void graph_await(struct graph *graph, node_id id, node_id awaited);
/* The node must still be kept. The address lasts as long as that. */
const struct replayed_times *graph_replay(struct graph *graph, node_id id);
/* Call this before replayed nodes are overwritten. */
void graph_keep_gains(struct graph *graph);
/* A real time, in every replay. */
struct replayed_times graph_times(const struct graph *graph, int64_t ns);
/* Keeps the places and the causes. */
void graph_free_nodes(struct graph *graph);

static inline void times_raise(struct replayed_times *restrict times, const struct replayed_times *restrict other)
{
    for (int fix = 0; fix < REPLAYS; fix++)
        times->ns[fix] = MAX(times->ns[fix], other->ns[fix]);
}
