#include "sinks/replay/paths.h"

#include <string.h>

/* A GPU that worked this recently may only be between two queued operations. */
#define STILL_BUSY_NS 50000

static void copy_path(struct path *into, const struct path *from)
{
    array_reserve(&into->steps, from->steps.count);
    if (from->steps.count)
        memcpy(into->steps.items, from->steps.items, from->steps.count * sizeof *from->steps.items);
    into->steps.count = from->steps.count;
    into->frame = from->frame;
    into->total_ns = from->total_ns;
}

static void thin_out(struct replay_totals *totals)
{
    struct path *paths = totals->typical.items;
    for (size_t index = 0; index < TYPICAL_PATHS; index++) {
        struct path path = paths[index];
        paths[index] = (struct path){0};
        if (index % 2)
            array_free(&path.steps);
        else
            paths[index / 2] = path;
    }
    totals->typical.count = TYPICAL_PATHS / 2;
    totals->sums.path_stride = 2 * totals->sums.path_stride + 1;
}

static void finish_frame(struct replay_totals *totals, const struct interval *interval)
{
    struct path *path = &totals->tracing;
    path->frame = interval->frame;
    path->total_ns = interval->end_ns - interval->begin_ns;
    if (interval->frame && interval->is_measured && interval->begin_ns >= totals->steady_interval_ns) {
        int64_t untraced_ns = path->total_ns;
        array_each (step, &path->steps)
            untraced_ns -= step->ns;
        if (untraced_ns > 0)
            *array_push(&path->steps) = (struct piece){0, untraced_ns};
        if (path->total_ns > totals->slowest.total_ns)
            copy_path(&totals->slowest, path);
        if (totals->typical.count == TYPICAL_PATHS)
            thin_out(totals);
        /* Hashed, or a run whose frames alternate would have only one sort kept. */
        uint64_t hash = totals->sums.steady_paths++ * UINT64_C(0x9e3779b97f4a7c15) >> 32;
        if (!(hash & totals->sums.path_stride))
            copy_path(array_push(&totals->typical), path);
    }
    path->steps.count = 0;
    totals->traced++;
}

/* The path is in this place until `end_ns`. */
static void advance(struct replay_totals *totals, struct graph *graph, const struct node *node, place_id place,
                    int64_t end_ns)
{
    fix_set fixes = node ? graph_fixes(graph, node, place) : 0;
    place_id standing = node ? graph_standing(graph, node, place) : 0;
    while (totals->traced_until_ns < end_ns) {
        int64_t ns = totals->traced_until_ns, until_ns = end_ns;
        const struct interval *interval =
            totals->traced < totals->intervals.count ? &totals->intervals.items[totals->traced] : NULL;
        enum phase phase = totals_phase_at(totals, ns);
        if (phase == PHASE_STARTUP)
            until_ns =
                MIN(until_ns, totals->steady_from_ns == NEVER ? totals->undecided_from_ns : totals->steady_from_ns);
        else if (phase == PHASE_STEADY)
            until_ns = MIN(until_ns, totals->steady_until_ns);
        if (interval && interval->end_ns <= ns) {
            finish_frame(totals, interval);
            continue;
        }
        if (interval)
            until_ns = MIN(until_ns, ns < interval->begin_ns ? interval->begin_ns : interval->end_ns);
        if (interval && interval->frame && ns >= interval->begin_ns)
            pieces_add(&totals->tracing.steps, &graph->places, place, until_ns - ns);
        struct place_sums *sums = totals_at(totals, place, phase, fixes);
        sums->path_ns += until_ns - ns;
        sums = standing == place ? sums : totals_at(totals, standing, phase, fixes);
        sums->charged_ns += until_ns - ns;
        if (node && node->spare)
            *(node->is_serial ? &sums->serial_ns : &sums->uneven_ns) += until_ns - ns;
        totals->traced_until_ns = until_ns;
    }
}

static void trace_from(struct replay_totals *totals, struct graph *graph, node_id last, int64_t until_ns)
{
    ARRAY(const struct node *) path = {0};
    const struct node *node = graph_node(graph, last);
    for (size_t steps = 0; node && node->ns > totals->traced_until_ns && steps < graph->capacity; steps++) {
        if (node->own_ns > 0 && node->ns - node->own_ns < until_ns)
            *array_push(&path) = node;
        graph_prefetch(graph, node->after - NODES_AHEAD);
        node = graph_node(graph, graph_cause(graph, node));
    }
    while (path.count) {
        node = path.items[--path.count];
        int64_t ns = node->ns - node->own_ns;
        advance(totals, graph, NULL, 0, ns);
        for (uint32_t index = 0; index < MAX(node->piece_count, 1); index++) {
            struct piece piece = graph_piece(graph, node, index);
            ns += piece.ns;
            advance(totals, graph, node, piece.place, ns);
        }
    }
    array_free(&path);
}

void paths_trace(struct replay_totals *totals, struct graph *graph, node_id stand_in, int64_t until_ns)
{
    /* The steady state may end with GPU work that the host is not seen to wait for. */
    int64_t gpu_ns = graph_time(graph, totals->latest_gpu);
    bool ends_on_gpu = gpu_ns + (until_ns == NEVER ? 0 : STILL_BUSY_NS) > graph_time(graph, totals->latest_host) ||
                       gpu_ns == totals->last_done_ns;
    if (ends_on_gpu)
        trace_from(totals, graph, totals->latest_gpu, until_ns);
    if (!ends_on_gpu || until_ns == NEVER)
        trace_from(totals, graph, totals->latest_host, until_ns);
    if (stand_in)
        trace_from(totals, graph, stand_in, until_ns);
    while (totals->traced < totals->intervals.count &&
           totals->intervals.items[totals->traced].end_ns <= totals->traced_until_ns)
        finish_frame(totals, &totals->intervals.items[totals->traced]);
}

static void explain(struct replay_totals *totals, struct graph *graph, const struct host_delay *delay)
{
    const struct node *node = graph_node(graph, delay->node);
    enum phase phase = totals_phase_at(totals, delay->begin_ns);
    for (size_t steps = 0; node && node->ns > delay->begin_ns && steps < graph->capacity; steps++) {
        int64_t end_ns = node->ns;
        for (uint32_t index = MAX(node->piece_count, 1); index-- && end_ns > delay->begin_ns;) {
            struct piece piece = graph_piece(graph, node, index);
            int64_t ns = MIN(piece.ns, end_ns - delay->begin_ns);
            end_ns -= piece.ns;
            if (ns <= 0)
                continue;
            totals_at(totals, piece.place, phase, graph_fixes(graph, node, piece.place))->idle_ns += ns;
            *(int64_t *)map_add(&totals->idle_places, key_of_pair(delay->device, piece.place), sizeof ns) += ns;
        }
        node = graph_node(graph, graph_cause(graph, node));
    }
}

void paths_explain_delays(struct replay_totals *totals, struct graph *graph, node_id last)
{
    size_t kept = 0;
    array_each (delay, &totals->delays) {
        if (delay->node <= last)
            explain(totals, graph, delay);
        else
            totals->delays.items[kept++] = *delay;
    }
    totals->delays.count = kept;
}
