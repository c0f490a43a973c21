#include "sinks/analyses/sample_document.h"

#include "core/read/describe.h"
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

static json_t *with_count(json_t *object, const char *key, uint64_t count)
{
    json_object_set_new(object, key, json_count(count));
    return object;
}

static const char *language_of(const struct catalog *catalog, uint32_t function)
{
    return catalog_has_flag(catalog, function, FUNCTION_IS_PYTHON) ? "python" : "native";
}

json_t *profile_describe_function(const struct catalog *catalog, uint32_t function)
{
    const struct cataloged_function *item = &catalog->functions.items[function];
    return json_pack("{ss ss ss}", "name", item->name, "module", item->module, "language",
                     language_of(catalog, function));
}

json_t *profile_describe_times(json_t *object, const struct state_times *times)
{
    with_count(object, "cpu_ns", state_times_on_cpu(times));
    with_count(object, "wait_ns", state_times_blocked(times));
    return with_count(object, "runnable_ns", times->ns[STATE_RUNNABLE]);
}

static void describe_kinds(json_t *item, const struct ledger_row *row)
{
    json_t *kinds = json_object();
    const uint64_t *ns = row->self_ns ? row->own_ns : row->ns;
    int largest = STATE_RUNNABLE;
    for (int state = STATE_RUNNABLE; state < THREAD_STATES; state++) {
        if (row->ns[state])
            with_count(kinds, state_name(state), row->ns[state]);
        largest = ns[state] > ns[largest] ? state : largest;
    }
    json_object_set_new(item, "kind", json_string(state_name(largest)));
    json_object_set_new(item, "kinds", kinds);
}

static json_t *describe_row(const struct catalog *catalog, uint32_t function, const struct ledger_row *row,
                            bool is_wait)
{
    const struct cataloged_function *known = &catalog->functions.items[function];
    json_t *item = profile_describe_function(catalog, function);
    json_object_update_new(item,
                           json_pack("{ss? so sb so so s[] s[]}", "file", known->file, "line",
                                     json_measured(known->line, known->line), "is_system",
                                     (int)(known->flags & FUNCTION_IS_SYSTEM), "self_ns", json_count(row->self_ns),
                                     "total_ns", json_count(row->total_ns), "callers", "lines"));
    if (is_wait)
        describe_kinds(item, row);
    return item;
}

/* Those with most self time in order, and then those with most in all. Each is an item with its self time. */
static parts choose_rows(const struct ledger *ledger)
{
    struct map ranked = {0}, chosen = {0};
    for (uint32_t function = 0; function < ledger->rows.count; function++) {
        const struct ledger_row *row = &ledger->rows.items[function];
        if (row->self_ns)
            amount_add(&ranked, key_of_pair(0, function), row->self_ns);
        if (row->total_ns)
            amount_add(&ranked, key_of_pair(1, function), row->total_ns);
    }
    parts order = largest_parts(&ranked, LISTED_BY_SELF), rows = {0};
    size_t by_total = 0;
    array_each (part, &order) {
        if ((part->owner && by_total++ >= LISTED_BY_TOTAL) || map_find(&chosen, part->item))
            continue;
        (void)map_add(&chosen, part->item, 0);
        *array_push(&rows) = *part;
    }
    array_free(&order);
    map_free(&ranked);
    map_free(&chosen);
    return rows;
}

static json_t *describe_ledger(const struct catalog *catalog, const struct ledger *ledger, bool is_wait)
{
    json_t *list = json_array(), **items = memory_new(catalog->functions.count * sizeof(void *));
    parts rows = choose_rows(ledger), callers = largest_parts(&ledger->callers, CALLERS_LISTED);
    parts lines = largest_parts(&ledger->lines, LINES_LISTED);
    array_each (row, &rows) {
        items[row->item] = describe_row(catalog, row->item, &ledger->rows.items[row->item], is_wait);
        json_array_append_new(list, items[row->item]);
    }
    array_each (caller, &callers) {
        if (!items[caller->owner])
            continue;
        json_t *item = with_count(profile_describe_function(catalog, caller->item), "total_ns", caller->ns);
        json_object_set_new(item, "is_system",
                            json_boolean(catalog_has_flag(catalog, caller->item, FUNCTION_IS_SYSTEM)));
        json_array_append_new(json_object_get(items[caller->owner], "callers"), item);
    }
    array_each (line, &lines) {
        if (items[line->owner])
            json_array_append_new(json_object_get(items[line->owner], "lines"),
                                  with_count(with_count(json_object(), "line", line->item), "self_ns", line->ns));
    }
    json_sort_by(list, "self_ns");
    array_free(&rows);
    array_free(&callers);
    array_free(&lines);
    free(items);
    return list;
}

/* A parent is at least as heavy as its child and comes before it, so the heaviest nodes form a tree. */
static json_t *describe_stacks(const struct catalog *catalog)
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
    json_t *list = json_array();
    struct map places = {0};
    for (size_t index = 0; index < MIN(order.count, NODES_LISTED + 1); index++) {
        const struct call_node *node = &catalog->nodes.items[order.items[index].item];
        const uint64_t *parent = map_find(&places, node->parent);
        if (!order.items[index].item)
            continue;
        json_t *item =
            with_count(profile_describe_function(catalog, node->function), "total_ns", order.items[index].ns);
        json_object_set_new(item, "parent", json_measured(parent, parent ? *parent : 0));
        amount_add(&places, order.items[index].item, json_array_size(list));
        json_array_append_new(list, item);
    }
    map_free(&places);
    array_free(&order);
    return list;
}

/* By the module that spins, with the function of the program's own under which it spins most. */
static json_t *describe_spinning(const struct profile *profile)
{
    const struct cataloged_function *functions = profile->catalog.functions.items;
    json_t *by_module = json_object(), *list = json_array(), *item;
    struct map largest = {0};
    parts all = largest_parts(&profile->spinning, profile->spinning.count);
    array_each (part, &all) {
        const char *module = functions[part->owner].module;
        if (!(item = json_object_get(by_module, module))) {
            item = json_pack("{ss sn}", "module", module, "name");
            json_object_set(by_module, module, item);
            json_array_append_new(list, item);
        }
        with_count(item, "total_ns", json_integer_value(json_object_get(item, "total_ns")) + part->ns);
        uint64_t *most_ns = map_add(&largest, (uintptr_t)item, sizeof *most_ns);
        if (part->ns > *most_ns && !(functions[part->item].flags & FUNCTION_IS_SYSTEM)) {
            *most_ns = part->ns;
            json_object_set_new(item, "name", json_string(functions[part->item].name));
        }
    }
    json_sort_by(list, "total_ns");
    json_decref(by_module);
    map_free(&largest);
    array_free(&all);
    return list;
}

static json_t *describe_sampling(struct profile *profile)
{
    const struct state_times *times = &profile->times;
    json_t *kinds = json_object();
    for (int state = STATE_SPINNING; state < THREAD_STATES; state++)
        with_count(kinds, state_name(state),
                   times->ns[state] + (state == STATE_GPU ? times->ns[STATE_SPINNING_FOR_GPU] : 0));
    json_sort_by(profile->threads, "cpu_ns");
    while (json_array_size(profile->threads) > THREADS_LISTED)
        json_array_remove(profile->threads, json_array_size(profile->threads) - 1);

    json_t *sampling = json_pack("{sO si}", "method", profile->method, "rate_hz", profile->rate_hz);
    with_count(sampling, "samples", profile->counts.taken);
    with_count(sampling, "cut", profile->counts.cut);
    with_count(sampling, "torn", profile->counts.torn);
    with_count(sampling, "lost", profile->counts.lost);
    profile_describe_times(sampling, times);
    with_count(sampling, "kernel_ns", times->ns[STATE_KERNEL]);
    with_count(sampling, "spin_ns", times->ns[STATE_SPINNING] + times->ns[STATE_SPINNING_FOR_GPU]);
    with_count(sampling, "idle_ns", times->idle_ns);
    json_object_update_new(sampling,
                           json_pack("{so so so sO sO}", "wait_kinds", kinds, "spinning", describe_spinning(profile),
                                     "main_thread", profile_describe_times(json_object(), &profile->main_threads),
                                     "threads", profile->threads, "stood", profile->last_seen));
    return sampling;
}

static void describe_zone_times(json_t *item, const struct zone_estimate *estimate)
{
    json_object_update_new(item, json_pack("{sn sn sn sn sn}", "cpu_ns", "wait_ns", "runnable_ns", "spin_ns", "hot"));
    if (!estimate->is_known)
        return;
    const struct state_times *times = &estimate->times;
    with_count(profile_describe_times(item, times), "spin_ns",
               times->ns[STATE_SPINNING] + times->ns[STATE_SPINNING_FOR_GPU]);
    json_object_set_new(item, "hot", json_array());
}

/* A zone's figures include those of the zones inside it. */
static void describe_zones(const struct profile *profile, const struct report *report)
{
    const struct row *rows = report->tables.zones.rows.items;
    size_t count = report->tables.zones.rows.count;
    struct zone_estimate *estimates = zone_estimates_make(profile, &report->tables.zones);
    for (size_t zone = WHOLE_RUN + 1; zone < count; zone++) {
        if (report_zone_item(report, zone))
            describe_zone_times(report_zone_item(report, zone), &estimates[zone]);
    }

    struct map beneath = {0};
    const uint64_t *ns;
    map_each (ns, &profile->hot) {
        uint32_t zone = map_key_of(ns) >> 32;
        uint64_t fitted_ns = zone < count ? (uint64_t)((double)MIN(*ns, INT64_MAX) * estimates[zone].kept) : 0;
        for (; fitted_ns && zone != WHOLE_RUN; zone = rows[zone].parent)
            amount_add(&beneath, key_of_pair(zone, (uint32_t)map_key_of(ns)), fitted_ns);
    }
    parts hottest = largest_parts(&beneath, HOT_LISTED);
    array_each (part, &hottest)
        json_array_append_new(
            json_object_get(report_zone_item(report, part->owner), "hot"),
            with_count(profile_describe_function(&profile->catalog, part->item), "self_ns", part->ns));
    free(estimates);
    array_free(&hottest);
    map_free(&beneath);
}

void profile_describe(struct profile *profile, struct report *report, json_t *document)
{
    if (!profile->method) {
        json_object_update_new(document, json_pack("{sn sn sn sn}", "sampling", "functions", "waits", "stacks"));
        return;
    }
    json_object_set_new(document, "sampling", describe_sampling(profile));
    json_object_set_new(document, "functions", describe_ledger(&profile->catalog, &profile->work, false));
    json_object_set_new(document, "waits", describe_ledger(&profile->catalog, &profile->waits, true));
    json_object_set_new(document, "stacks", describe_stacks(&profile->catalog));
    describe_zones(profile, report);
}
