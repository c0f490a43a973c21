#include "sinks/views/tree.h"

#include "core/format.h"
#include "sinks/labels/row_names.h"

#define DEEPEST_SHOWN 512
#define NEARLY_ALL 0.95

struct node {
    const char *name;
    const struct report_zone *zone;
    size_t parent;
    double rank;
    double weight;         /* the greatest rank in it or below it */
    double heaviest_child; /* its rank */
    size_t descendants;
    bool is_kept, follows_gap;
    LIST(struct node) children;
};

struct tree {
    struct view *view;
    const struct listing *listing;
    const struct report_zone *unknown; /* stands for a parent that the list lacks */
    ARRAY(struct node) nodes;          /* the first stands above the top level */
    struct map places;                 /* of nodes, by a hash of parent and name */
    ARRAY(size_t) trail;               /* the places of the last path, which the next one mostly shares */
    size_t rows_left;                  /* for the nodes that weigh just `least_weight` */
    double least_weight;               /* of a row of its own */
};

static size_t find_child(struct tree *tree, size_t parent, const char *name)
{
    size_t *place = map_add(&tree->places, hash_text(name, 0) + parent, sizeof *place);
    if (!*place) {
        *place = tree->nodes.count;
        *array_push(&tree->nodes) = (struct node){.name = name, .zone = tree->unknown, .parent = parent};
    }
    return *place;
}

static bool is_all_zero(const struct report_zone *zone, const struct figure *figure)
{
    while (figure->offset && amount(number_at(zone, figure->offset)) == 0)
        figure++;
    return !figure->offset;
}

/* What never ended counts for the order, or the zone that holds a killed program would come last. */
static double rank_of(const struct report_zone *zone, size_t order)
{
    bool is_by_total = order == offsetof(struct report_zone, time.total_ns);
    return amount(number_at(zone, order)) + (is_by_total ? amount(zone->partial_ns) : 0);
}

static void add_zone(struct tree *tree, const struct report_zone *zone, size_t order)
{
    size_t place = 0;
    for (size_t level = 0; level < zone->path.count && zone->path.count <= DEEPEST_SHOWN; level++) {
        const char *name = zone->path.items[level];
        size_t *known = array_at(&tree->trail, level);
        const struct node *node = &tree->nodes.items[*known];
        bool is_shared = *known && node->parent == place && strcmp(node->name, name) == 0;
        place = *known = is_shared ? *known : find_child(tree, place, name);
    }
    struct node *nodes = tree->nodes.items;
    if (!place)
        return;
    nodes[place].zone = zone;
    nodes[place].rank = rank_of(zone, order);
    if (strstr(nodes[place].name, tree->view->filter)) {
        for (; place; place = nodes[place].parent)
            nodes[place].is_kept = true;
    }
}

/* By weight, or a zone with little time of its own would hide the hot one inside it. */
static int compare_nodes(const void *left, const void *right)
{
    const struct node *a = *(struct node *const *)left, *b = *(struct node *const *)right;
    return a->weight != b->weight ? COMPARE(b->weight, a->weight) : COMPARE(a, b);
}

/* That of a name's module: the part before its first '.', '/' or ':'. */
static enum style hue_of(const char *name)
{
    return STYLE_FIRST_HUE + checksum(name, strcspn(name, "./:")) % STYLE_HUES;
}

static void add_row(struct tree *tree, const struct node *node, size_t depth, enum style hue, bool is_closed)
{
    const struct report_zone *zone = node->zone;
    const char *hidden =
        is_closed && node->descendants ? arena_format(tree->view->arena, " (+%zu)", node->descendants) : "";
    struct cell *name = grid_format(&tree->view->grid, "%s%s%s%s", node->follows_gap ? "> " : "", node->name,
                                    zone->range ? " (range)" : "", hidden);
    name->indent = (int)depth;
    name->style = zone->partial_calls > 0 && amount(zone->calls) == 0 ? STYLE_FAINT : hue;
    listing_add_figures(tree->view, tree->listing, zone);
}

static bool earns_row(const struct tree *tree, const struct node *node)
{
    return node->weight > tree->least_weight || (node->weight == tree->least_weight && tree->rows_left);
}

static bool shows_children(const struct tree *tree, const struct node *node, size_t depth)
{
    bool any_is_heavy = false;
    array_each (child, &node->children)
        any_is_heavy |= earns_row(tree, *child);
    return any_is_heavy && depth + 1 < tree->view->depth;
}

/* A name without a module of its own takes the hue of its branch, just below the top level. */
static void add_children(struct tree *tree, struct node *parent, size_t depth,
                         enum style hue) // NOLINT(misc-no-recursion)
{
    any_list rest = {0};
    double rest_weight = 0;
    array_sort(&parent->children, compare_nodes);
    for (size_t index = 0; index < parent->children.count; index++) {
        struct node *node = parent->children.items[index];
        bool would_fold_alone =
            !depth && !rest.count && index + 1 == parent->children.count && !tree->view->top_is_chosen;
        if ((index >= tree->view->top || !earns_row(tree, node)) && !would_fold_alone) {
            list_add_row(tree->view->arena, &rest, node->zone);
            rest_weight += node->weight;
            continue;
        }
        tree->rows_left -= node->weight <= tree->least_weight && tree->rows_left;
        enum style own = depth <= 1 || strpbrk(node->name, "./:") ? hue_of(node->name) : hue;
        bool is_open = shows_children(tree, node, depth);
        add_row(tree, node, depth, own, !is_open);
        if (is_open)
            add_children(tree, node, depth + 1, own);
    }
    if (!depth || rest_weight >= tree->least_weight)
        listing_add_rest(tree->view, tree->listing, &rest, (int)depth);
}

static int compare_weights(const void *left, const void *right)
{
    return COMPARE(*(const double *)right, *(const double *)left);
}

/* Links the kept nodes. Only the `rows` heaviest get a row. */
static void weigh(struct tree *tree, size_t rows)
{
    ARRAY(double) weights = {0};
    for (size_t index = tree->nodes.count - 1; index; index--) {
        struct node *node = &tree->nodes.items[index], *parent = &tree->nodes.items[node->parent];
        if (!node->is_kept)
            continue;
        node->weight = fmax(node->weight, node->rank);
        parent->weight = fmax(parent->weight, node->weight);
        parent->descendants += node->descendants + 1;
        list_add(tree->view->arena, &parent->children, node);
        *array_push(&weights) = node->weight;
    }
    array_sort(&weights, compare_weights);
    if (weights.count > rows)
        tree->least_weight = weights.items[rows - 1];
    tree->rows_left = rows;
    array_each (weight, &weights)
        tree->rows_left -= *weight > tree->least_weight;
    array_free(&weights);
}

/* Python's stacks are mostly wrappers that hand all their time on, and would take every row. A chain keeps its ends. */
static void skip_wrappers(struct tree *tree)
{
    struct node *nodes = tree->nodes.items;
    array_each (node, &tree->nodes)
        nodes[node->parent].heaviest_child = fmax(nodes[node->parent].heaviest_child, node->rank);
    for (struct node *node = nodes + 1; node < nodes + tree->nodes.count; node++) {
        const struct node *parent = &nodes[node->parent];
        if (node->parent && node->rank > NEARLY_ALL * parent->rank && node->heaviest_child > NEARLY_ALL * node->rank &&
            name_source_line_at(node->name))
            node->is_kept = false;
        node->follows_gap = node->parent && !parent->is_kept;
        node->parent = node->follows_gap ? parent->parent : node->parent;
    }
}

static struct tree tree_new(struct view *view, const report_zone_list *zones, size_t order)
{
    struct tree tree = {.view = view, .unknown = row_new(view->arena, report_zone)};
    *array_push(&tree.nodes) = (struct node){0};
    list_each (zone, zones)
        add_zone(&tree, zone, order);
    return tree;
}

static void tree_free(struct tree *tree)
{
    array_free(&tree->nodes);
    array_free(&tree->trail);
    map_free(&tree->places);
}

void tree_show(struct view *view, const report_zone_list *zones, unsigned traits, const struct listing *listing)
{
    report_zone_list shown =
        rows_where(view, zone, zones, !(traits & TREE_HIDES_EMPTY && is_all_zero(zone, listing->figures)));
    struct tree tree = tree_new(view, &shown, listing->order);
    tree.listing = listing;
    if (!view->top_is_chosen && view->depth == SIZE_MAX && !view->sort && !*view->filter && !view->page.blocks &&
        tree.nodes.count > view->tree_rows)
        skip_wrappers(&tree);
    weigh(&tree, traits & TREE_BRIEF ? view->tree_rows / 2 : view->tree_rows);
    listing_start(view, listing);
    add_children(&tree, tree.nodes.items, 0, STYLE_PLAIN);
    grid_finish(&view->grid);
    tree_free(&tree);
}

report_stack_node_list tree_heaviest(struct view *view, const report_zone_list *zones, size_t offset, size_t most)
{
    struct tree tree = tree_new(view, zones, offset);
    weigh(&tree, most);
    report_stack_node_list heaviest = {0};
    size_t *places = arena_allocate(view->arena, tree.nodes.count * sizeof *places);
    for (size_t index = 1; index < tree.nodes.count; index++) {
        const struct node *node = &tree.nodes.items[index];
        if (!(node->weight > 0) || !earns_row(&tree, node))
            continue;
        tree.rows_left -= node->weight == tree.least_weight;
        places[index] = heaviest.count;
        struct report_stack_node *box = list_add_new(view->arena, &heaviest, report_stack_node);
        box->function.name = node->name;
        box->parent = measured(node->parent, (double)places[node->parent]);
        box->total_ns = node->weight;
    }
    tree_free(&tree);
    return heaviest;
}
