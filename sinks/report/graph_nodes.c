/* Work that a graph replays belongs to the zone and the line that captured it. Those zones get rows beneath the one
 * that launches the graph, so that the work counts there too, and in its frame. */
#include "sinks/report/process_stats.h"

/* Past these, what is known is forgotten, and work stays with the graph's launch. */
#define NODES_MAX 400000
#define GRAFTS_MAX 100000

struct captured_node {
    uint32_t zone, graph;
    name_id call, site;
};

static uint32_t common_zone(const struct row *rows, uint32_t one, uint32_t other)
{
    while (one != other) {
        if (rows[one].depth > rows[other].depth)
            one = rows[one].parent;
        else
            other = rows[other].parent;
    }
    return one;
}

static struct captured_node note_capture(struct process_stats *stats, struct span *span, uint64_t id)
{
    struct captured_node node = {span ? zone_of(stats, notes_of(span)) : WHOLE_RUN, .graph = id >> 32};
    if (span && span->kind == SPAN_CALL) {
        node.call = span->label.text;
        node.site = span->call.site;
    }
    bool is_first = !map_find(&stats->graphs.outer_zones, node.graph);
    uint32_t *outer = map_add(&stats->graphs.outer_zones, node.graph, sizeof(uint64_t));
    *outer = is_first ? node.zone : common_zone(stats->tables.zones.rows.items, *outer, node.zone);
    return node;
}

void graph_nodes_note_mark(struct process_stats *stats, const struct thread_view *thread,
                           const struct arguments *arguments)
{
    const struct payload *id = arguments_find(arguments, stats->process->dictionary, GRAPH_NODE_ID);
    if (!id)
        return;
    const struct payload *original = arguments_find(arguments, stats->process->dictionary, GRAPH_NODE_ORIGINAL);
    if (stats->graphs.nodes.count >= NODES_MAX)
        graph_nodes_free(&stats->graphs);
    /* CUPTI tells of a clone as a new node too, before or afterwards. */
    const struct captured_node *known = map_find(&stats->graphs.nodes, (original ?: id)->as_unsigned);
    if (original && !known) {
        map_remove(&stats->graphs.nodes, id->as_unsigned);
        return;
    }
    struct span *innermost = thread->stack.count ? &thread->stack.items[thread->stack.count - 1] : NULL;
    struct captured_node node = known ? *known : note_capture(stats, innermost, id->as_unsigned);
    *(struct captured_node *)map_add(&stats->graphs.nodes, id->as_unsigned, sizeof node) = node;
}

/* The row for `zone`, if those below `cut` lay inside `launcher`. */
static uint32_t graft(struct row_table *zones, uint32_t zone, uint32_t cut, uint32_t launcher)
{
    if (zones->rows.items[zone].depth <= zones->rows.items[cut].depth)
        return launcher;
    name_id name = zones->rows.items[zone].name;
    uint32_t parent = graft(zones, zones->rows.items[zone].parent, cut, launcher);
    return name == NAME_FOLDED ? parent : row_table_add(zones, parent, name, ZONE_ROWS_MAX);
}

/* Of the zones that were open throughout the capture only the innermost is kept, and none that the launch is in too. */
static uint32_t replayed_zone(struct process_stats *stats, const struct captured_node *node, uint32_t launcher)
{
    struct graph_nodes *graphs = &stats->graphs;
    uint64_t key = key_of_pair(launcher, node->zone);
    const uint32_t *known = map_find(&graphs->grafts, key), *outer = map_find(&graphs->outer_zones, node->graph);
    if (known)
        return *known;
    const struct row *rows = stats->tables.zones.rows.items;
    uint32_t shared = common_zone(rows, launcher, node->zone), above = outer ? rows[*outer].parent : WHOLE_RUN;
    uint32_t zone =
        graft(&stats->tables.zones, node->zone, rows[shared].depth > rows[above].depth ? shared : above, launcher);
    if (graphs->grafts.count >= GRAFTS_MAX)
        map_free(&graphs->grafts);
    return *(uint32_t *)map_add(&graphs->grafts, key, sizeof zone) = zone;
}

bool graph_nodes_place(struct process_stats *stats, uint64_t id, struct span_notes *notes)
{
    const struct captured_node *node = map_find(&stats->graphs.nodes, id);
    if (!node)
        return false;
    notes->zone = replayed_zone(stats, node, zone_of(stats, notes));
    if (!node->site)
        return false;
    notes->name = node->call;
    notes->site = node->site;
    return true;
}

void graph_nodes_archive(void *state, struct archive *archive)
{
    struct process_stats *stats = state;
    archive_map(archive, &stats->graphs.nodes, sizeof(struct captured_node));
    archive_map(archive, &stats->graphs.outer_zones, sizeof(uint64_t));
    const struct captured_node *node;
    map_each (node, &stats->graphs.nodes)
        archive->failed |= node->zone >= stats->tables.zones.rows.count;
    const uint32_t *zone;
    map_each (zone, &stats->graphs.outer_zones)
        archive->failed |= *zone >= stats->tables.zones.rows.count;
}

void graph_nodes_free(struct graph_nodes *graphs)
{
    map_free(&graphs->nodes);
    map_free(&graphs->outer_zones);
    map_free(&graphs->grafts);
}
