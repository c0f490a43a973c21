#include "sinks/analyses/sample_document.h"

#include "sinks/analyses/zone_estimates.h"

#define LISTED_BY_SELF 1000
#define LISTED_BY_TOTAL 500
#define CALLERS_LISTED 5
#define LINES_LISTED 3
#define HOT_LISTED 10
#define NODES_LISTED 2000
#define THREADS_LISTED 100

/* An amount of an owner's, such as a function's time under one caller. */
struct part {
    uint32_t owner, item;
    uint64_t ns;
};

typedef ARRAY(struct part) parts;

static int compare_parts(const void *left, const void *right)
{
    const struct part *a = left, *b = right;
    if (a->owner != b->owner)
        return COMPARE(a->owner, b->owner);
    return a->ns != b->ns ? COMPARE(b->ns, a->ns) : COMPARE(a->item, b->item);
}

/* The `most` largest of each owner's, from a map by owner and item. */
static parts largest_parts(const struct map *amounts, size_t most)
{
    parts all = {0};
    const uint64_t *ns;
    map_each (ns, amounts)
        *array_push(&all) = (struct part){map_key_of(ns) >> 32, (uint32_t)map_key_of(ns), *ns};
    array_sort(&all, compare_parts);
    size_t kept = 0;
    array_each (part, &all) {
        if (kept < most || all.items[kept - most].owner != part->owner)
            all.items[kept++] = *part;
    }
    all.count = kept;
    return all;
}

struct report_function_name profile_name_function(struct arena *arena, const struct catalog *catalog, uint32_t function)
{
    const struct cataloged_function *item = &catalog->functions.items[function];
    return (struct report_function_name){true, arena_text(arena, item->name), arena_text(arena, item->module),
                                         item->flags & FUNCTION_IS_PYTHON ? "python" : "native"};
}

struct report_thread_times profile_describe_times(const struct state_times *times)
{
    return (struct report_thread_times){true, (double)state_times_on_cpu(times), (double)state_times_blocked(times),
                                        (double)times->ns[STATE_RUNNABLE]};
}

static double spinning_ns(const struct state_times *times)
{
    return (double)(times->ns[STATE_SPINNING] + times->ns[STATE_SPINNING_FOR_GPU]);
}

static double *time_in_state(struct report_wait_kinds *kinds, enum thread_state state)
{
    kinds->exists = true;
    return row_number(report_wait_kinds_type(), kinds, state_name(state));
}

static void describe_kinds(struct report_function *wait, const struct ledger_row *row)
{
    const uint64_t *ns = row->self_ns ? row->self_by_state_ns : row->ns;
    int largest = STATE_RUNNABLE;
    for (int state = STATE_RUNNABLE; state < THREAD_STATES; state++) {
        *time_in_state(&wait->kinds, state) = measured(row->ns[state], (double)row->ns[state]);
        largest = ns[state] > ns[largest] ? state : largest;
    }
    wait->kind = state_name(largest);
}

static struct report_function *describe_row(struct arena *arena, const struct catalog *catalog, uint32_t function,
                                            const struct ledger_row *row, bool is_wait)
{
    const struct cataloged_function *known = &catalog->functions.items[function];
    struct report_function *item = row_new(arena, report_function);
    item->function = profile_name_function(arena, catalog, function);
    item->file = arena_text(arena, known->file);
    item->line = measured(known->line, known->line);
    item->is_system = known->flags & FUNCTION_IS_SYSTEM;
    item->self_ns = (double)row->self_ns;
    item->total_ns = (double)row->total_ns;
    item->own_ns = (double)row->own_ns;
    if (is_wait)
        describe_kinds(item, row);
    return item;
}

/* Those with most self time in order, then those with most in all, and then with most of their own. */
static parts choose_rows(const struct ledger *ledger)
{
    struct map ranked = {0}, chosen = {0};
    for (uint32_t function = 0; function < ledger->rows.count; function++) {
        const struct ledger_row *row = &ledger->rows.items[function];
        if (row->self_ns)
            amount_add(&ranked, key_of_pair(0, function), row->self_ns);
        if (row->own_ns)
            amount_add(&ranked, key_of_pair(2, function), row->own_ns);
        if (row->total_ns)
            amount_add(&ranked, key_of_pair(1, function), row->total_ns);
    }
    parts order = largest_parts(&ranked, LISTED_BY_SELF), rows = {0};
    size_t by_total = 0;
    array_each (part, &order) {
        if ((part->owner == 1 && by_total++ >= LISTED_BY_TOTAL) || map_find(&chosen, part->item))
            continue;
        (void)map_add(&chosen, part->item, 0);
        *array_push(&rows) = *part;
    }
    array_free(&order);
    map_free(&ranked);
    map_free(&chosen);
    return rows;
}

static void describe_ledger(struct report_data *data, const struct catalog *catalog, const struct ledger *ledger,
                            bool is_wait)
{
    struct arena *arena = data->arena;
    report_function_list *list = is_wait ? &data->waits : &data->functions;
    list_begin(arena, list);
    struct report_function **items = memory_new(catalog->functions.count * sizeof(void *));
    parts rows = choose_rows(ledger), callers = largest_parts(&ledger->callers, CALLERS_LISTED);
    parts lines = largest_parts(&ledger->lines, LINES_LISTED);
    array_each (row, &rows)
        items[row->item] =
            list_add(arena, list, describe_row(arena, catalog, row->item, &ledger->rows.items[row->item], is_wait));
    array_each (caller, &callers) {
        if (items[caller->owner])
            *list_add_new(arena, &items[caller->owner]->callers, report_caller) =
                (struct report_caller){true, profile_name_function(arena, catalog, caller->item), (double)caller->ns,
                                       catalog_has_flag(catalog, caller->item, FUNCTION_IS_SYSTEM)};
    }
    array_each (line, &lines) {
        if (items[line->owner])
            *list_add_new(arena, &items[line->owner]->lines, report_hot_line) =
                (struct report_hot_line){true, line->item, (double)line->ns};
    }
    list_sort(list, self_ns);
    array_free(&rows);
    array_free(&callers);
    array_free(&lines);
    free(items);
}

/* A parent is at least as heavy as its child and comes before it, so the heaviest nodes form a tree. */
void profile_describe_stacks(struct arena *arena, const struct catalog *catalog, bool are_bytes,
                             report_stack_node_list *stacks)
{
    parts order = {0};
    (void)array_at(&order, catalog->nodes.count - 1);
    for (size_t node = catalog->nodes.count; node--;) {
        order.items[node].item = node;
        order.items[node].ns += catalog->nodes.items[node].self_ns;
        if (node)
            order.items[catalog->nodes.items[node].parent].ns += order.items[node].ns;
    }
    array_sort(&order, compare_parts);
    list_begin(arena, stacks);
    struct map places = {0};
    for (size_t index = 0; index < MIN(order.count, NODES_LISTED + 1); index++) {
        const struct call_node *node = &catalog->nodes.items[order.items[index].item];
        const uint64_t *parent = map_find(&places, node->parent);
        if (!order.items[index].item)
            continue;
        *list_add_new(arena, stacks, report_stack_node) = (struct report_stack_node){
            true, profile_name_function(arena, catalog, node->function),
            measured(!are_bytes, (double)order.items[index].ns), measured(are_bytes, (double)order.items[index].ns),
            parent ? (double)*parent : NAN};
        amount_add(&places, order.items[index].item, stacks->count - 1);
    }
    map_free(&places);
    array_free(&order);
}

/* By the module that spins, with the function of the program's own under which it spins most. */
static void describe_spinning(struct arena *arena, const struct profile *profile, struct report_sampling *sampling)
{
    const struct cataloged_function *functions = profile->catalog.functions.items;
    struct map by_module = {0};
    parts all = largest_parts(&profile->spinning, profile->spinning.count);
    array_each (part, &all) {
        struct {
            struct report_spinning *row;
            uint64_t most_ns;
        } *module = map_add(&by_module, hash_text(functions[part->owner].module, 0), sizeof *module);
        if (!module->row) {
            module->row = list_add_new(arena, &sampling->spinning, report_spinning);
            module->row->module = arena_text(arena, functions[part->owner].module);
        }
        module->row->total_ns = amount(module->row->total_ns) + (double)part->ns;
        if (part->ns > module->most_ns && !(functions[part->item].flags & FUNCTION_IS_SYSTEM)) {
            module->most_ns = part->ns;
            module->row->name = arena_text(arena, functions[part->item].name);
        }
    }
    list_sort(&sampling->spinning, total_ns);
    map_free(&by_module);
    array_free(&all);
}

static void describe_sampling(struct arena *arena, const struct profile *profile, struct report_sampling *sampling)
{
    const struct state_times *times = &profile->times;
    for (int state = STATE_SPINNING; state < THREAD_STATES; state++)
        *time_in_state(&sampling->wait_kinds, state) =
            (double)(times->ns[state] + (state == STATE_GPU ? times->ns[STATE_SPINNING_FOR_GPU] : 0));
    list_sort(&sampling->threads, times.cpu_ns);
    sampling->threads.count = MIN(sampling->threads.count, THREADS_LISTED);
    sampling->samples = (double)profile->counts.taken;
    sampling->cut = (double)profile->counts.cut;
    sampling->torn = (double)profile->counts.torn;
    sampling->lost = (double)profile->counts.lost;
    sampling->times = profile_describe_times(times);
    sampling->kernel_ns = (double)times->ns[STATE_KERNEL];
    sampling->page_fault_ns = measured(profile->counts.page_fault_ns, (double)profile->counts.page_fault_ns);
    sampling->spin_ns = spinning_ns(times);
    sampling->idle_ns = (double)times->idle_ns;
    sampling->main_thread = profile_describe_times(&profile->main_threads);
    describe_spinning(arena, profile, sampling);
}

/* A zone's figures include those of the zones inside it. */
static void describe_zones(const struct profile *profile, const struct report *report)
{
    const struct row *rows = report->tables.zones.rows.items;
    size_t count = report->tables.zones.rows.count;
    struct zone_estimate *estimates = zone_estimates_make(profile, &report->tables.zones);
    for (size_t zone = WHOLE_RUN + 1; zone < count; zone++) {
        struct report_zone *row = report_zone_row(report, zone);
        if (!row || !estimates[zone].is_known)
            continue;
        row->sampled = profile_describe_times(&estimates[zone].times);
        row->spin_ns = spinning_ns(&estimates[zone].times);
        list_begin(report->arena, &row->hot);
    }

    struct map beneath = {0};
    const uint64_t *ns;
    sum_table_each (ns, &profile->hot) {
        uint32_t zone = map_key_of(ns) >> 32;
        uint64_t fitted_ns = zone < count ? (uint64_t)((double)MIN(*ns, INT64_MAX) * estimates[zone].kept) : 0;
        for (; fitted_ns && zone != WHOLE_RUN; zone = rows[zone].parent)
            amount_add(&beneath, key_of_pair(zone, (uint32_t)map_key_of(ns)), fitted_ns);
    }
    parts hottest = largest_parts(&beneath, HOT_LISTED);
    array_each (part, &hottest) {
        struct report_zone *row = report_zone_row(report, part->owner);
        if (row && row->hot.items)
            *list_add_new(report->arena, &row->hot, report_hot_function) = (struct report_hot_function){
                true, profile_name_function(report->arena, &profile->catalog, part->item), (double)part->ns};
    }
    free(estimates);
    array_free(&hottest);
    map_free(&beneath);
}

void profile_describe(struct profile *profile, struct report *report)
{
    struct report_data *data = report->data;
    if (!data->sampling.exists)
        return;
    describe_sampling(data->arena, profile, &data->sampling);
    describe_ledger(data, &profile->catalog, &profile->work, false);
    describe_ledger(data, &profile->catalog, &profile->waits, true);
    profile_describe_stacks(data->arena, &profile->catalog, false, &data->stacks);
    describe_zones(profile, report);
}
