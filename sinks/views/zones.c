/* The sections on zones: as trees, flat by name, and for each thread or process. */
#include "core/meanings.h"
#include "sinks/views/tree.h"

#define HOTTEST_ON_PAGE 3 /* a terminal has room for one */
#define HOT_NAME_WIDTH 36

/* All the zones of one name. It has the columns that --sort may name. */
// clang-format off
#define FLAT_ZONE_COLUMNS(C) \
    C(TEXT, name) C(WHOLE, calls) C(WHOLE, outermost_calls) C(WHOLE, self_ns) C(REAL, self_gpu_ns) C(WHOLE, weight) \
    C(FLAT, time, report_durations) C(FLAT, cuda, report_cuda)
ROW_DECLARATION(flat_zone, FLAT_ZONE_COLUMNS)
ROW_DEFINITION(flat_zone, FLAT_ZONE_COLUMNS)
// clang-format on

struct flat_zones {
    struct arena *arena;
    struct map by_name;
    flat_zone_list rows;
};

static const char *last_name(const struct report_zone *zone)
{
    return list_last(&zone->path) ?: "?";
}

static struct flat_zone *row_named(struct flat_zones *flat, const char *name)
{
    struct flat_zone **row = map_add(&flat->by_name, hash_text(name, 0), sizeof(void *));
    *row = *row ? *row : list_add_new(flat->arena, &flat->rows, flat_zone);
    (*row)->name = name;
    return *row;
}

/* What was never measured stays unknown. */
static void add_to(double *sum, double part)
{
    *sum = isnan(part) ? *sum : amount(*sum) + part;
}

/* A zone inside one of the same name is in that one's totals already. */
static void add_to_flat(struct flat_zones *flat, const struct report_zone *zone, bool operators_only)
{
    const text_list *path = &zone->path;
    const char *name = last_name(zone), *parent = path->count > 1 ? path->items[path->count - 2] : NULL;
    if (parent && (!operators_only || name_means(parent, MEANS_LIKE_OPERATOR)))
        add_to(&row_named(flat, parent)->self_gpu_ns, -zone->cuda.gpu_ns);
    if (operators_only && !name_means(name, MEANS_LIKE_OPERATOR))
        return;
    struct flat_zone *row = row_named(flat, name);
    add_to(&row->calls, zone->calls);
    add_to(&row->self_ns, zone->self_ns);
    add_to(&row->self_gpu_ns, zone->cuda.gpu_ns);
    row->time.max_ns = fmax(row->time.max_ns, zone->time.max_ns);
    for (size_t level = 0; level + 1 < path->count; level++) {
        if (strcmp(path->items[level], name) == 0)
            return;
    }
    add_to(&row->outermost_calls, zone->calls);
    add_to(&row->time.total_ns, zone->time.total_ns);
    row_add_up(report_cuda_type(), &row->cuda, &zone->cuda);
}

static void show_flat(struct view *view, const report_zone_list *all, bool operators_only)
{
    /* A range, such as a collective that runs in the background, is no thread's own time. */
    report_zone_list zones = rows_where(view, zone, all, !(operators_only && zone->range));
    struct flat_zones flat = {.arena = view->arena};
    list_each (zone, &zones)
        add_to_flat(&flat, zone, operators_only);
    map_free(&flat.by_name);
    list_each (row, &flat.rows) {
        row->time.mean_ns = measured(row->outermost_calls > 0, row->time.total_ns / row->outermost_calls);
        /* What other threads launch for a zone can make its children's GPU time exceed its own. */
        row->self_gpu_ns = fmax(row->self_gpu_ns, 0);
        /* The larger of the two, so that the heaviest on either processor are listed. */
        row->weight = fmax(row->self_ns, row->self_gpu_ns);
    }
    listing_show(view, flat.rows, flat_zone, operators_only ? "^Operator" : "^Zone, by name", .name = AT(name),
                 .order = operators_only ? AT(weight) : AT(self_ns), .whole = list_total(&zones, self_ns),
                 FIGURES({"Calls", AT(calls), AS_COUNT | SUMMED}, {"Self", AT(self_ns), AS_TIME | SUMMED},
                         {"Share", AT(self_ns), AS_PART | SUMMED},
                         {"Self GPU", AT(self_gpu_ns), AS_TIME | SUMMED | IF_ANY},
                         {"Total", AT(time.total_ns), AS_TIME}, {"GPU time", AT(cuda.gpu_ns), AS_TIME | IF_ANY},
                         {"Mean", AT(time.mean_ns), AS_TIME}));
}

static void show_tree(struct view *view, const report_zone_list *zones, unsigned traits)
{
    typedef struct report_zone listed;
    struct listing listing = {
        "^Zone", .order = listing_order(view, report_zone_type(), list_first(zones), AT(time.total_ns)),
        FIGURES({"Calls", AT(calls), AS_COUNT | SUMMED}, {"Total", AT(time.total_ns), AS_TIME | SUMMED},
                {"Self", AT(self_ns), AS_TIME | SUMMED}, {"Share", AT(share), AS_SHARE | SUMMED},
                {"Cut off", AT(partial_ns), AS_TIME | SUMMED | IF_ANY}, {"Mean", AT(time.mean_ns), AS_TIME},
                {"p95", AT(time.p95_ns), AS_TIME}, {"Max", AT(time.max_ns), AS_TIME})};
    tree_show(view, zones, traits, &listing);
}

static void show_cuda_tree(struct view *view, const report_zone_list *zones)
{
    typedef struct report_zone listed;
    enum { TIME = AS_TIME | SUMMED | IF_ANY, COUNT = AS_COUNT | SUMMED | IF_ANY, BYTES = AS_BYTES | SUMMED | IF_ANY };
    struct listing listing = {"^CUDA by zone",
                              .order = listing_order(view, report_zone_type(), list_first(zones), AT(cuda.gpu_ns)),
                              FIGURES({"GPU time", AT(cuda.gpu_ns), TIME}, {"Launches", AT(cuda.launches), COUNT},
                                      {"Syncs", AT(cuda.syncs), COUNT}, {"In syncs", AT(cuda.sync_ns), TIME},
                                      {"Copies", AT(cuda.copies), COUNT}, {"Copied", AT(cuda.copy_bytes), BYTES},
                                      {"Allocs", AT(cuda.allocations), COUNT})};
    tree_show(view, zones, TREE_BRIEF | TREE_HIDES_EMPTY, &listing);
}

static void add_zone_and_hottest(struct view *view, const void *row)
{
    const struct report_zone *zone = row;
    const char *hottest = "";
    for (size_t index = 0; index < MIN(zone->hot.count, view->page.blocks ? HOTTEST_ON_PAGE : 1); index++) {
        const struct report_hot_function *hot = zone->hot.items[index];
        hottest = arena_format(view->arena, "%s%s%s %s", hottest, index ? ", " : "",
                               arena_take(view->arena, name_fitted(hot->function.name, HOT_NAME_WIDTH, CUT_END)),
                               scaled_share(hot->self_ns / zone->sampled.cpu_ns).text);
    }
    grid_add(&view->grid, path_words(view->arena, &zone->path));
    grid_add(&view->grid, hottest);
}

/* Those with most time of their own, since the zones around them would only repeat their functions. */
static void show_sampled(struct view *view)
{
    report_zone_list sampled =
        rows_where(view, zone, &view->report->zones,
                   zone->sampled.cpu_ns > 0 || zone->sampled.wait_ns > 0 || zone->sampled.runnable_ns > 0);
    listing_show(view, sampled, report_zone, "/Zone, sampled|^Hottest function", .add_names = add_zone_and_hottest,
                 .order = AT(self_ns), .most = view_few(view),
                 FIGURES({"On CPU", AT(sampled.cpu_ns), AS_TIME}, {"Blocked", AT(sampled.wait_ns), AS_TIME | IF_ANY},
                         {"Queued", AT(sampled.runnable_ns), AS_TIME | IF_ANY}));
}

static void show_own_zones(struct view *view, const report_own_zone_list *owned)
{
    report_zone_list zones = {0};
    list_each (own, owned) {
        struct report_zone *zone = list_add_new(view->arena, &zones, report_zone);
        zone->path = own->path;
        zone->calls = own->calls;
        zone->time.total_ns = own->total_ns;
        zone->self_ns = own->self_ns;
        zone->cuda.gpu_ns = own->gpu_ns;
    }
    if (view->is_flat)
        show_flat(view, &zones, false);
    else
        show_tree(view, &zones, TREE_BRIEF);
}

/* Threads and processes have zones of their own only if the report was made with --by. Returns whether any do. */
static bool show_by_owner(struct view *view)
{
    size_t processes = 0, threads = 0;
    list_each (process, &view->report->processes) {
        if (!process->zones.count || processes++ >= view->top)
            continue;
        if (isnan(process->own.rank))
            page_heading(&view->page, "Process %.0f: %s", amount(process->own.pid), process->own.program);
        else
            page_heading(&view->page, "Rank %.0f (process %.0f)", process->own.rank, amount(process->own.pid));
        show_own_zones(view, &process->zones);
    }
    if (processes > view->top)
        page_heading(&view->page, "(%zu more processes; --top shows them)", processes - view->top);
    list_each (thread, &view->report->threads) {
        if (!thread->zones.count || threads++ >= view->top)
            continue;
        page_heading(&view->page, "Thread %s (%.0f)", thread->name, amount(thread->tid));
        show_own_zones(view, &thread->zones);
    }
    if (threads > view->top)
        page_heading(&view->page, "(%zu more threads; --top shows them)", threads - view->top);
    return processes || threads;
}

static bool has_operators(const report_zone_list *zones)
{
    list_each (zone, zones) {
        if (name_means(last_name(zone), MEANS_OPERATOR))
            return true;
    }
    return false;
}

void view_show_zones(struct view *view)
{
    const report_zone_list *zones = &view->report->zones;
    if (show_by_owner(view))
        return;
    if (view->is_flat) {
        show_flat(view, zones, false);
        return;
    }
    show_tree(view, zones, 0);
    show_sampled(view);
    show_cuda_tree(view, zones);
    bool shows_operators = has_operators(zones);
    if (shows_operators || view->page.blocks)
        show_flat(view, zones, shows_operators);
}
