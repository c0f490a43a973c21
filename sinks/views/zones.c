/* The tables of zones: as trees, flat by name, and for each thread or process. */
#include "sinks/views/view.h"

#define HOTTEST_ON_PAGE 3 /* a terminal has room for one */
#define HOT_NAME_WIDTH 36

static const char *last_name(const json_t *zone)
{
    const json_t *path = json_object_get(zone, "path");
    const char *name = json_string_value(json_array_get(path, json_array_size(path) - 1));
    return name ? name : "?";
}

static json_t *row_named(json_t *rows, const char *name)
{
    if (!json_object_get(rows, name))
        json_object_set_new(rows, name, json_pack("{ss}", "name", name));
    return json_object_get(rows, name);
}

/* What was not measured stays absent. */
static void add_amount(json_t *row, const char *key, double amount)
{
    json_t *sum = json_object_get(row, key);
    if (sum)
        json_real_set(sum, json_real_value(sum) + amount);
    else if (isfinite(amount))
        json_object_set_new(row, key, json_real(amount));
}

/* PyTorch names operators as in "aten::mm" and "nccl:all_reduce", and autograd's functions as in "MulBackward0". */
static bool is_operator(const char *name)
{
    return strstr(name, "::") || (!strchr(name, ' ') && (strchr(name, ':') || strstr(name, "Backward")));
}

/* A zone inside one of the same name is in that one's totals already. */
static void add_to_flat(json_t *rows, const json_t *zone, bool operators_only)
{
    static const char inclusive[][12] = {"total_ns", "gpu_ns", "launches", "syncs", "copy_bytes", "allocations"};
    const json_t *path = json_object_get(zone, "path");
    size_t depth = json_array_size(path);
    const char *name = last_name(zone), *parent = json_string_value(json_array_get(path, depth - 2));
    if (parent && (!operators_only || is_operator(parent)))
        add_amount(row_named(rows, parent), "self_gpu_ns", -field_number(zone, "gpu_ns"));
    if (operators_only && !is_operator(name))
        return;
    bool is_nested = false;
    for (size_t level = 0; level + 1 < depth; level++) {
        const char *outer = json_string_value(json_array_get(path, level));
        is_nested |= outer && strcmp(outer, name) == 0;
    }
    json_t *row = row_named(rows, name);
    add_amount(row, "calls", field_number(zone, "calls"));
    add_amount(row, "self_ns", field_number(zone, "self_ns"));
    add_amount(row, "self_gpu_ns", field_number(zone, "gpu_ns"));
    for (size_t index = 0; index < COUNT_OF(inclusive) && !is_nested; index++)
        add_amount(row, inclusive[index], field_number(zone, inclusive[index]));
    if (!is_nested)
        add_amount(row, "outermost_calls", field_number(zone, "calls"));
    add_amount(row, "max_ns", fmax(0, field_number(zone, "max_ns") - field_amount(row, "max_ns")));
}

static void show_flat(struct view *view, const json_t *zones, bool operators_only)
{
    json_t *rows = json_object(), *list = json_array(), *row;
    size_t index;
    const json_t *zone;
    double all_self_ns = 0;
    json_array_foreach (zones, index, zone) {
        /* A range, such as a collective that runs in the background, is no thread's own time. */
        if (operators_only && json_is_true(json_object_get(zone, "range")))
            continue;
        add_to_flat(rows, zone, operators_only);
        all_self_ns += field_amount(zone, "self_ns");
    }
    const char *name;
    json_object_foreach (rows, name, row) {
        add_amount(row, "share", field_number(row, "self_ns") / all_self_ns);
        add_amount(row, "mean_ns", field_number(row, "total_ns") / field_number(row, "outermost_calls"));
        /* What other threads launch for a zone can make its children's GPU time exceed its own. */
        add_amount(row, "self_gpu_ns", field_number(row, "self_gpu_ns") < 0 ? -field_number(row, "self_gpu_ns") : NAN);
        /* The larger of the two, so that the heaviest on either processor are listed. */
        add_amount(row, "weight", fmax(field_amount(row, "self_ns"), field_amount(row, "self_gpu_ns")));
        json_array_append(list, row);
    }
    rows_show_some(
        view, list, operators_only ? "weight" : "self_ns", view->top, operators_only ? "^Operator" : "^Zone, by name",
        COLUMNS(COUNT("Calls", "calls"), TIME_SUM("Self", "self_ns"), {"Share", "share", scaled_share, COLUMN_ADDS_UP},
                TIME_IF_ANY("Self GPU", "self_gpu_ns"), TIME("Total", "total_ns"),
                {"GPU time", "gpu_ns", scaled_time, COLUMN_HIDES_ZERO}, TIME("Mean", "mean_ns")),
        rows_add_name);
    json_decref(list);
    json_decref(rows);
}

static void show_tree(struct view *view, const json_t *zones, unsigned traits)
{
    tree_show(view, zones, "^Zone",
              COLUMNS(COUNT("Calls", "calls"), TIME_SUM("Total", "total_ns"), TIME_SUM("Self", "self_ns"),
                      {"Share", "share", scaled_share, COLUMN_ADDS_UP}, TIME_IF_ANY("Cut off", "partial_ns"),
                      TIME("Mean", "mean_ns"), TIME("p95", "p95_ns"), TIME("Max", "max_ns")),
              view->sort ? view->sort : "total_ns", traits);
}

static void add_zone_and_hottest(struct grid *grid, const json_t *zone)
{
    grid_take(grid, path_text(json_object_get(zone, "path")));
    char *hottest = text_copy("");
    field_each (function, zone, "hot") {
        if (function_index == (grid->page->blocks ? HOTTEST_ON_PAGE : 1))
            break;
        char *name = name_fitted(field_text(function, "name"), HOT_NAME_WIDTH, CUT_END);
        char *longer = text_format("%s%s%s %s", hottest, function_index ? ", " : "", name,
                                   scaled_share(field_number(function, "self_ns") / field_number(zone, "cpu_ns")).text);
        free(name);
        free(hottest);
        hottest = longer;
    }
    grid_take(grid, hottest);
}

/* Those with most time of their own, since the zones around them would only repeat their functions. */
static void show_sampled(struct view *view)
{
    json_t *sampled = json_array();
    field_each (zone, view->document, "zones") {
        if (field_amount(zone, "cpu_ns") + field_amount(zone, "wait_ns") + field_amount(zone, "runnable_ns") > 0)
            json_array_append(sampled, zone);
    }
    rows_show_some(view, sampled, "self_ns", view_few(view), "/Zone, sampled|^Hottest function",
                   COLUMNS(TIME("On CPU", "cpu_ns"), {"Blocked", "wait_ns", scaled_time, COLUMN_HIDES_ZERO},
                           {"Queued", "runnable_ns", scaled_time, COLUMN_HIDES_ZERO}),
                   add_zone_and_hottest);
    json_decref(sampled);
}

static void show_owner(struct view *view, const json_t *owner)
{
    if (json_object_get(owner, "tid"))
        page_heading(&view->page, "Thread %s (%lld)", field_text(owner, "name"), field_id(owner, "tid"));
    else if (json_is_number(json_object_get(owner, "rank")))
        page_heading(&view->page, "Rank %lld (process %lld)", field_id(owner, "rank"), field_id(owner, "pid"));
    else
        page_heading(&view->page, "Process %lld: %s", field_id(owner, "pid"), field_text(owner, "program"));
}

/* Threads and processes have zones of their own only if the report was made with --by. Returns how many do. */
static size_t show_by_owner(struct view *view, const char *key)
{
    size_t owners = 0;
    field_each (owner, view->document, key) {
        const json_t *zones = json_object_get(owner, "zones");
        if (!json_array_size(zones) || owners++ >= view->top)
            continue;
        show_owner(view, owner);
        if (view->is_flat)
            show_flat(view, zones, false);
        else
            show_tree(view, zones, TREE_BRIEF);
    }
    if (owners > view->top)
        page_heading(&view->page, "(%zu more %s; --top shows them)", owners - view->top, key);
    return owners;
}

static bool has_operators(const struct view *view)
{
    field_each (zone, view->document, "zones") {
        if (strncmp(last_name(zone), "aten::", strlen("aten::")) == 0)
            return true;
    }
    return false;
}

void table_show_zones(struct view *view)
{
    const json_t *zones = view_part(view, "zones");
    if (show_by_owner(view, "processes") + show_by_owner(view, "threads"))
        return;
    if (view->is_flat) {
        show_flat(view, zones, false);
        return;
    }
    show_tree(view, zones, 0);
    show_sampled(view);
    tree_show(view, zones, "^CUDA by zone",
              COLUMNS(TIME_IF_ANY("GPU time", "gpu_ns"), COUNT_IF_ANY("Launches", "launches"),
                      COUNT_IF_ANY("Syncs", "syncs"), TIME_IF_ANY("In syncs", "sync_ns"),
                      COUNT_IF_ANY("Copies", "copies"), BYTES_IF_ANY("Copied", "copy_bytes"),
                      COUNT_IF_ANY("Allocs", "allocations")),
              view->sort ? view->sort : "gpu_ns", TREE_BRIEF | TREE_HIDES_EMPTY);
    bool shows_operators = has_operators(view);
    if (shows_operators || view->page.blocks)
        show_flat(view, zones, shows_operators);
}
