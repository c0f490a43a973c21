/* The tables of processes, of where threads stood, and of threads that lost events. */
#include "sinks/views/view.h"

#define PROCESSES_SHOWN 32
#define STANDING_THREADS_SHOWN 16
#define OPEN_SPANS_SHOWN 8

static void show_straggler(struct view *view, const json_t *straggler)
{
    const char *by = field_text(straggler, "by");
    const json_t *path = json_object_get(straggler, "zone");
    struct scaled excess = scaled_share(field_number(straggler, "excess"));
    char *zone = path_text(path);
    page_gap(&view->page);
    if (*field_text(straggler, "message"))
        page_line(&view->page, 0, "%s", field_text(straggler, "message"));
    else if (strcmp(by, "zone") == 0)
        page_line(&view->page, 0, "The straggler is rank %lld: it spends %s longer in \"%s\" than any other.",
                  field_id(straggler, "rank"), excess.text, zone);
    else
        page_line(&view->page, 0, "The straggler is rank %lld: its %s take %s longer than the others'%s%s%s.",
                  field_id(straggler, "rank"), strcmp(by, "frame") == 0 ? "frames" : "zones", excess.text,
                  json_array_size(path) ? ", most of all in \"" : "", json_array_size(path) ? zone : "",
                  json_array_size(path) ? "\"" : "");
    free(zone);
}

static int compare_ranks(const void *left, const void *right)
{
    const json_t *a = *(json_t *const *)left, *b = *(json_t *const *)right;
    return field_id(a, "rank") != field_id(b, "rank") ? COMPARE(field_id(a, "rank"), field_id(b, "rank"))
                                                      : COMPARE(field_id(a, "pid"), field_id(b, "pid"));
}

static void show_processes(struct view *view)
{
    const struct column *columns =
        COLUMNS(TIME("In zones", "zone_ns"), COUNT_IF_ANY("Frames", "frames"), TIME("Mean", "frame_mean_ns"),
                TIME("p95", "frame_p95_ns"), TIME_SUM("GPU time", "gpu_ns"), TIME_IF_ANY("In syncs", "sync_ns"));
    if (json_array_size(view_part(view, "processes")) < 2)
        return;
    ARRAY(json_t *) processes = {0};
    size_t ranks = 0, shown = 0;
    field_each (process, view->document, "processes") {
        *array_push(&processes) = process;
        ranks += json_is_number(json_object_get(process, "rank"));
    }
    array_sort(&processes, compare_ranks);

    const json_t *straggler = view_part(view, "straggler");
    struct grid grid = rows_start(view, ranks ? "<Rank|<Host|Pid" : "<Process|<Host|Pid", columns);
    json_t *rest = NULL;
    array_each (process, &processes) {
        const json_t *rank = json_object_get(*process, "rank");
        bool straggles = json_is_number(rank) && json_equal(rank, json_object_get(straggler, "rank"));
        if (shown++ >= MAX(view->top, PROCESSES_SHOWN) && !straggles) {
            rows_fold(&rest, columns, *process);
            continue;
        }
        grid_take(&grid, json_is_number(rank) ? text_format("%lld", field_id(*process, "rank"))
                                              : text_copy(field_text(*process, "program")));
        grid_add(&grid, field_text(*process, "host"));
        grid_take(&grid, text_format("%lld", field_id(*process, "pid")));
        rows_add_figures(&grid, columns, *process);
    }
    rows_add_folded(&grid, columns, rest, 0);
    grid_finish(&grid);
    array_free(&processes);
    if (json_is_object(straggler)) {
        show_straggler(view, straggler);
    } else if (ranks > 1 && !json_is_false(view_part(view, "ranks_are_even"))) {
        page_gap(&view->page);
        page_line(&view->page, 0, "No rank stands out.");
    }
}

static void add_open_spans(struct grid *grid, const json_t *thread)
{
    const json_t *open = json_object_get(thread, "open");
    bool nests = json_is_number(json_object_get(thread, "tid"));
    size_t count = json_array_size(open), skipped = count - MIN(count, OPEN_SPANS_SHOWN);
    for (size_t index = 0; index < count - skipped; index++) {
        const json_t *span = json_array_get(open, nests ? skipped + index : index);
        grid_take(grid, index   ? text_copy("")
                        : nests ? text_format("%s (%lld)", field_text(thread, "thread"), field_id(thread, "tid"))
                                : text_format("ranges of %lld", field_id(thread, "pid")));
        grid_take(grid, text_format("%s%s", nests && skipped && !index ? "... > " : "", field_text(span, "name")))
            ->indent = nests ? (int)index : 0;
        grid_add(grid, TIME_OF(span, "age_ns"));
    }
}

static void show_where_it_last_seen(struct view *view)
{
    struct grid grid = grid_new(&view->page, "<Where it stood|^In|For");
    size_t threads = 0;
    field_each (thread, view->document, "stood") {
        if (threads++ < STANDING_THREADS_SHOWN)
            add_open_spans(&grid, thread);
    }
    if (threads > STANDING_THREADS_SHOWN)
        grid_take(&grid, text_format("(%zu more)", threads - STANDING_THREADS_SHOWN));
    grid_finish(&grid);
}

static void add_thread(struct grid *grid, const json_t *thread)
{
    grid_take(grid, text_format("%s (%lld)", field_text(thread, "name"), field_id(thread, "tid")));
}

static void show_troubled_threads(struct view *view)
{
    json_t *troubled = json_array();
    field_each (thread, view->document, "threads") {
        if (field_amount(thread, "dropped") + field_amount(thread, "unmatched_ends") + field_amount(thread, "waits") >
            0)
            json_array_append(troubled, thread);
    }
    rows_show_list(view, troubled, "<Thread",
                   COLUMNS(COUNT("Events", "events"), COUNT_IF_ANY("Dropped", "dropped"),
                           COUNT_IF_ANY("Unmatched ends", "unmatched_ends"),
                           {"Ring peak", "ring_high_water", scaled_share, 0}, COUNT_IF_ANY("Waits", "waits"),
                           TIME_IF_ANY("Waited", "wait_ns")),
                   add_thread);
    json_decref(troubled);
}

/* With its rank, if it has one. On the heap. */
static char *name_process(const struct view *view, long long pid)
{
    for (int is_observed = 0; is_observed < 2; is_observed++) {
        field_each (process, view->document, is_observed ? "observed" : "processes") {
            if (field_id(process, "pid") != pid)
                continue;
            return json_is_number(json_object_get(process, "rank"))
                       ? text_format("rank %lld: %s (%lld)", field_id(process, "rank"), field_text(process, "program"),
                                     pid)
                       : text_format("%s (%lld)", field_text(process, "program"), pid);
        }
    }
    return text_format("%lld", pid);
}

static void show_sampled_owners(struct view *view)
{
    const struct column *columns = COLUMNS(TIME_SUM("On CPU", "cpu_ns"), TIME_IF_ANY("Blocked", "wait_ns"),
                                           TIME_IF_ANY("Queued", "runnable_ns"), TIME_IF_ANY("Idle", "idle_ns"));
    json_t *by_name = json_object(), *owners = json_array();
    field_each (thread, view_part(view, "sampling"), "threads") {
        char *name = view->by_thread ? text_format("%s (%lld)", field_text(thread, "name"), field_id(thread, "tid"))
                                     : name_process(view, field_id(thread, "pid"));
        json_t *owner = json_object_get(by_name, name);
        if (!owner) {
            json_array_append_new(owners, owner = json_pack("{ss}", "name", name));
            json_object_set(by_name, name, owner);
        }
        rows_fold(&owner, columns, thread);
        free(name);
    }
    rows_show_some(view, owners, "cpu_ns", view->top, view->by_thread ? "<Thread, sampled" : "<Process, sampled",
                   columns, rows_add_name);
    json_decref(owners);
    json_decref(by_name);
}

void table_show_processes(struct view *view)
{
    if (view->by_thread || view->by_process)
        show_sampled_owners(view);
    show_processes(view);
    show_where_it_last_seen(view);
    show_troubled_threads(view);
}
