/* Lists of paths as trees. They are rebuilt from the paths, since a user's file may be in any order. */
#include "sinks/views/view.h"

#include "sinks/labels/row_names.h"

#define DEEPEST_SHOWN 512
#define NEARLY_ALL 0.95

struct node {
    const char *name;
    const json_t *item; /* NULL for a parent that the list lacks */
    size_t parent;
    double rank;
    double weight;         /* the greatest rank in it or below it */
    double heaviest_child; /* its rank */
    size_t descendants;
    bool is_kept, follows_gap;
    ARRAY(struct node *) children;
};

struct tree {
    struct view *view;
    const struct column *columns;
    struct grid grid;
    ARRAY(struct node) nodes; /* the first stands above the top level */
    struct map places;        /* of nodes, by a hash of parent and name */
    ARRAY(size_t) trail;      /* the places of the last path, which the next one mostly shares */
    size_t rows_left;         /* for the nodes that weigh just `least_weight` */
    double least_weight;      /* of a row of its own */
};

static size_t find_child(struct tree *tree, size_t parent, const char *name)
{
    size_t *place = map_add(&tree->places, hash_bytes(name, strlen(name), 0) + parent, sizeof *place);
    if (!*place) {
        *place = tree->nodes.count;
        *array_push(&tree->nodes) = (struct node){.name = name, .parent = parent};
    }
    return *place;
}

static bool is_all_zero(const json_t *item, const struct column *columns)
{
    while (columns->key && field_amount(item, columns->key) == 0)
        columns++;
    return !columns->key;
}

/* What never ended counts for the order, or the zone that holds a killed program would come last. */
static double rank_of(const json_t *item, const char *sort)
{
    return field_amount(item, sort) + (strcmp(sort, "total_ns") == 0 ? field_amount(item, "partial_ns") : 0);
}

static void add_item(struct tree *tree, const json_t *item, const char *sort, const char *filter)
{
    const json_t *path = json_object_get(item, "path");
    size_t place = 0, depth = json_array_size(path);
    for (size_t level = 0; level < depth && depth <= DEEPEST_SHOWN; level++) {
        const char *name = json_string_value(json_array_get(path, level));
        size_t *known = array_at(&tree->trail, level);
        const struct node *node = &tree->nodes.items[*known];
        name = name ? name : "?";
        place = *known = *known && node->parent == place && node->name == name ? *known : find_child(tree, place, name);
    }
    struct node *nodes = tree->nodes.items;
    if (!place)
        return;
    nodes[place].item = item;
    nodes[place].rank = rank_of(item, sort);
    if (strstr(nodes[place].name, filter)) {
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

static void add_row(struct tree *tree, const struct node *node, size_t depth, enum style hue, bool is_closed)
{
    bool is_partial = field_amount(node->item, "partial_calls") > 0;
    bool is_range = json_is_true(json_object_get(node->item, "range"));
    char *hidden = is_closed && node->descendants ? text_format(" (+%zu)", node->descendants) : text_copy("");
    struct cell *name = grid_take(&tree->grid, text_format("%s%s%s%s", node->follows_gap ? "> " : "", node->name,
                                                           is_range ? " (range)" : "", hidden));
    free(hidden);
    name->indent = (int)depth;
    name->style = hue;
    if (is_partial && field_amount(node->item, "calls") == 0)
        name->style = STYLE_FAINT;
    rows_add_figures(&tree->grid, tree->columns, node->item);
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
    json_t *rest = NULL;
    double rest_weight = 0;
    array_sort(&parent->children, compare_nodes);
    for (size_t index = 0; index < parent->children.count; index++) {
        struct node *node = parent->children.items[index];
        bool would_fold_alone = !depth && !rest && index + 1 == parent->children.count && !tree->view->top_is_chosen;
        if ((index >= tree->view->top || !earns_row(tree, node)) && !would_fold_alone) {
            rows_fold(&rest, tree->columns, node->item);
            rest_weight += node->weight;
            continue;
        }
        tree->rows_left -= node->weight <= tree->least_weight && tree->rows_left;
        enum style own = depth <= 1 || strpbrk(node->name, "./:") ? rows_hue(node->name) : hue;
        bool is_open = shows_children(tree, node, depth);
        add_row(tree, node, depth, own, !is_open);
        if (is_open)
            add_children(tree, node, depth + 1, own);
    }
    if (!depth || rest_weight >= tree->least_weight)
        rows_add_folded(&tree->grid, tree->columns, rest, (int)depth);
    else
        json_decref(rest);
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
        *array_push(&parent->children) = node;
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

static void tree_free(struct tree *tree)
{
    array_each (node, &tree->nodes)
        array_free(&node->children);
    array_free(&tree->nodes);
    array_free(&tree->trail);
    map_free(&tree->places);
}

void tree_show(struct view *view, const json_t *list, const char *heading, const struct column *columns,
               const char *sort, unsigned traits)
{
    struct tree tree = {.view = view, .columns = columns, .grid = rows_start(view, heading, columns)};
    *array_push(&tree.nodes) = (struct node){0};
    size_t index;
    const json_t *item;
    json_array_foreach (list, index, item) {
        if (!(traits & TREE_HIDES_EMPTY) || !is_all_zero(item, columns))
            add_item(&tree, item, sort, view->filter);
    }
    if (!view->top_is_chosen && view->depth == SIZE_MAX && !view->sort && !*view->filter && !view->page.blocks &&
        tree.nodes.count > view->tree_rows)
        skip_wrappers(&tree);
    weigh(&tree, traits & TREE_BRIEF ? view->tree_rows / 2 : view->tree_rows);
    add_children(&tree, tree.nodes.items, 0, STYLE_PLAIN);
    grid_finish(&tree.grid);
    tree_free(&tree);
}

json_t *tree_heaviest(const json_t *list, const char *key, size_t most)
{
    struct tree tree = {0};
    *array_push(&tree.nodes) = (struct node){0};
    size_t index;
    const json_t *item;
    json_array_foreach (list, index, item)
        add_item(&tree, item, key, "");
    weigh(&tree, most);
    json_t *heaviest = json_array();
    size_t *places = memory_new(tree.nodes.count * sizeof *places);
    for (index = 1; index < tree.nodes.count; index++) {
        const struct node *node = &tree.nodes.items[index];
        if (!(node->weight > 0) || !earns_row(&tree, node))
            continue;
        tree.rows_left -= node->weight == tree.least_weight;
        places[index] = json_array_size(heaviest);
        json_t *parent = node->parent ? json_integer((json_int_t)places[node->parent]) : json_null();
        json_array_append_new(heaviest, json_pack("{ss so sf}", "name", node->name, "parent", parent, "total_ns",
                                                  fmin(node->weight, 0x1p63)));
    }
    free(places);
    tree_free(&tree);
    return heaviest;
}
