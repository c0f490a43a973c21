#include "sinks/replay/graph.h"

#include <math.h>
#include <sys/mman.h>

#define SMALL_PAGES_BYTES MIB

enum progress { NOT_REPLAYED, UNDER_WAY, REPLAYED };

/* Not zeroed, so that a short run touches little. A longer one goes on in huge pages, since its page faults would take
 * a quarter of the report's time. */
static void *new_ring(size_t size)
{
    char *ring = memory_checked(malloc(size));
    char *huge = ring + SMALL_PAGES_BYTES - (uintptr_t)ring % (64 * KIB);
    if (size > SMALL_PAGES_BYTES)
        madvise(huge, ring + size - huge, MADV_HUGEPAGE);
    return ring;
}

node_id graph_add(struct graph *graph, struct node node, int64_t since_ns)
{
    if (unlikely(!graph->nodes)) {
        graph->nodes = new_ring(graph->capacity * sizeof *graph->nodes);
        graph->times = new_ring(graph->capacity * sizeof *graph->times);
        graph->pieces = memory_checked(malloc(PIECES_PER_NODE * graph->capacity * sizeof *graph->pieces));
    }
    int64_t begin_ns = MAX(since_ns, graph_time(graph, graph_cause(graph, &node)));
    node.own_ns = begin_ns ? node.ns - begin_ns : 0;
    node.first_piece = graph->piece_total;
    graph_prefetch(graph, graph->newest + NODES_AHEAD);
    graph->nodes[++graph->newest & (graph->capacity - 1)] = node;
    return graph->newest;
}

void graph_set_pieces(struct graph *graph, const pieces *list)
{
    struct node *node = graph_node(graph, graph->newest);
    size_t first = list->count, mask = PIECES_PER_NODE * graph->capacity - 1;
    int64_t left_ns = node->own_ns;
    while (first && left_ns > 0)
        left_ns -= list->items[--first].ns;
    if (first == list->count)
        return;
    node->place = list->items[list->count - 1].place;
    if (first + 1 == list->count)
        return;
    for (size_t index = first; index < list->count; index++)
        graph->pieces[graph->piece_total++ & mask] = list->items[index];
    graph->pieces[node->first_piece & mask].ns += left_ns;
    node->piece_count = list->count - first;
}

node_id graph_join(struct graph *graph, node_id one, node_id other)
{
    const struct node *first = graph_node(graph, one), *second = graph_node(graph, other);
    if (!first || !second || one == other)
        return first ? one : other;
    const struct node *later = first->ns >= second->ns ? first : second;
    return graph_add(graph, (struct node){later->ns, .after = one, .awaited = other, .place = later->place}, 0);
}

void graph_await(struct graph *graph, node_id id, node_id awaited)
{
    struct node *node = graph_node(graph, id);
    if (!node || node->progress != NOT_REPLAYED || !graph_node(graph, awaited))
        return;
    node->awaited = awaited;
    node->own_ns = MIN(node->own_ns, node->ns - graph_time(graph, awaited));
}

struct replayed_times graph_times(const struct graph *graph, int64_t ns)
{
    struct replayed_times times;
    for (int fix = 0; fix < REPLAYS; fix++)
        times.ns[fix] = (double)(ns - graph->origin_ns);
    return times;
}

static const struct replayed_times *replayed(const struct graph *graph, node_id id)
{
    const struct node *node = graph_node(graph, id);
    return node && node->progress == REPLAYED ? &graph->times[id & (graph->capacity - 1)] : NULL;
}

static const struct replayed_times *lead_of(const struct graph *graph, struct gain *gain)
{
    const struct replayed_times *done = replayed(graph, gain->latest);
    for (int fix = 0; done && fix < REPLAYS; fix++)
        gain->lead.ns[fix] = (double)(graph_time(graph, gain->latest) - graph->origin_ns) - done->ns[fix];
    gain->latest = 0;
    return &gain->lead;
}

void graph_keep_gains(struct graph *graph)
{
    array_each (gain, &graph->gains)
        lead_of(graph, gain);
}

static void set_later(struct replayed_times *restrict done, const struct replayed_times *one,
                      const struct replayed_times *other, double added_ns)
{
    for (int fix = 0; fix < REPLAYS; fix++)
        done->ns[fix] = MAX(one->ns[fix], other->ns[fix]) + added_ns;
}

/* As if no fix touched its own time. */
static void place_in_replays(const struct graph *graph, const struct node *node, struct gain *gain, double own_ns,
                             struct replayed_times *done)
{
    const struct replayed_times *after = replayed(graph, node->after), *awaited = replayed(graph, node->awaited);
    if (likely(after || awaited)) {
        set_later(done, after ?: awaited, awaited ?: after, own_ns);
    } else {
        struct replayed_times never = graph_times(graph, 0);
        set_later(done, &never, &never, own_ns);
    }
    for (fix_set frees = awaited && after ? node->frees : 0; frees; frees &= frees - 1)
        done->ns[__builtin_ctz(frees)] = after->ns[__builtin_ctz(frees)] + own_ns;
    int64_t known_ns = MAX(after ? graph_time(graph, node->after) : 0, awaited ? graph_time(graph, node->awaited) : 0);
    if (likely(known_ns >= node->ns - node->own_ns))
        return;
    /* What it waited for is not known, so it keeps its place among the rest of its process. */
    const struct replayed_times *lead = lead_of(graph, gain);
    double kept_ns = (double)(node->ns - node->own_ns - graph->origin_ns) + own_ns;
    for (int fix = 0; fix < REPLAYS; fix++)
        done->ns[fix] = MAX(done->ns[fix], kept_ns - lead->ns[fix]);
}

/* Most pieces change few replays. Storing a time that has not changed would stall the next node's vector loads. */
static void apply_fixes(const struct graph *graph, const struct node *node, struct piece piece,
                        struct replayed_times *done)
{
    const struct place *place = graph_place(graph, piece.place);
    const struct place *standing = graph_place(graph, graph_standing(graph, node, piece.place));
    double ns = (double)piece.ns, factor = place->factor * (standing == place ? 1 : standing->stack_factor);
    if (factor != 1)
        done->ns[FIX_WHAT_IF] += ns * (factor - 1);
    if (standing->cause && graph->causes.all.items[standing->cause].replay)
        done->ns[graph->causes.all.items[standing->cause].replay] -= ns / 2;
    if (node->spare)
        done->ns[node->is_serial ? FIX_PARALLEL : FIX_EVEN_WORK] -= ns * node->spare / SPARE_WHOLE;
    for (unsigned fixes = graph_fixes(graph, node, piece.place); fixes; fixes &= fixes - 1)
        done->ns[__builtin_ctz(fixes)] -= ns;
}

static void replay_one(struct graph *graph, node_id id, struct node *node)
{
    struct gain *gain = array_at(&graph->gains, graph_place(graph, node->place)->key.owner);
    struct replayed_times *done = &graph->times[id & (graph->capacity - 1)];
    graph_prefetch(graph, id + NODES_AHEAD);
    for (int fix = 0; fix < REPLAYS; fix += 8)
        __builtin_prefetch(&graph->times[(id + NODES_AHEAD) & (graph->capacity - 1)].ns[fix], true);
    uint32_t piece_count = MAX(node->piece_count, 1);
    int64_t own_ns = 0;
    for (uint32_t index = 0; index < piece_count; index++)
        own_ns += graph_piece(graph, node, index).ns;
    place_in_replays(graph, node, gain, (double)own_ns, done);
    for (uint32_t index = 0; index < piece_count; index++) {
        struct piece piece = graph_piece(graph, node, index);
        if (piece.ns > 0)
            apply_fixes(graph, node, piece, done);
    }
    gain->latest = id;
    graph->newest_replayed = MAX(graph->newest_replayed, id);
    node->progress = REPLAYED;
}

static bool is_due(const struct graph *graph, node_id id)
{
    const struct node *node = graph_node(graph, id);
    return node && node->progress == NOT_REPLAYED;
}

/* A collective waits for nodes that are newer than its own, so their order is not enough. */
const struct replayed_times *graph_replay(struct graph *graph, node_id id)
{
    if (is_due(graph, id))
        *array_push(&graph->to_replay) = id;
    while (graph->to_replay.count) {
        node_id next = graph->to_replay.items[graph->to_replay.count - 1];
        struct node *node = graph_node(graph, next);
        node->progress = UNDER_WAY;
        node_id first = is_due(graph, node->after) ? node->after : is_due(graph, node->awaited) ? node->awaited : 0;
        if (first) {
            *array_push(&graph->to_replay) = first;
        } else {
            replay_one(graph, next, node);
            graph->to_replay.count--;
        }
    }
    return &graph->times[id & (graph->capacity - 1)];
}

void graph_free_nodes(struct graph *graph)
{
    free(graph->nodes);
    free(graph->times);
    free(graph->pieces);
    array_free(&graph->gains);
    array_free(&graph->to_replay);
    *graph = (struct graph){.places = graph->places, .causes = graph->causes};
}
