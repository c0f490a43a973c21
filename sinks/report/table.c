/* The report's table, section by section. */
#include "sinks/report/table.h"

#include <stdio.h>

#define DEFAULT_TOP 10
#define SLOWEST_SHOWN 3
#define PROCESSES_SHOWN 32
#define STANDING_THREADS_SHOWN 16
#define OPEN_SPANS_SHOWN 8
#define EVIDENCE_DEPTH 3
#define COMMAND_WIDTH 80

// clang-format off
#define TIME(heading, key) {heading, key, scaled_time, 0}
#define TIME_SUM(heading, key) {heading, key, scaled_time, COLUMN_ADDS_UP}
#define TIME_IF_ANY(heading, key) {heading, key, scaled_time, COLUMN_ADDS_UP | COLUMN_HIDES_ZERO}
#define COUNT(heading, key) {heading, key, scaled_count, COLUMN_ADDS_UP}
#define COUNT_IF_ANY(heading, key) {heading, key, scaled_count, COLUMN_ADDS_UP | COLUMN_HIDES_ZERO}
#define BYTES(heading, key) {heading, key, scaled_bytes, 0}
#define BYTES_SUM(heading, key) {heading, key, scaled_bytes, COLUMN_ADDS_UP}
#define BYTES_IF_ANY(heading, key) {heading, key, scaled_bytes, COLUMN_ADDS_UP | COLUMN_HIDES_ZERO}
// clang-format on

#define TIME_OF(object, key) scaled_time(field_number(object, key)).text
#define COUNT_IN(object, key) scaled_count(field_number(object, key)).text

static json_t *part(const struct view *view, const char *key)
{
    return json_object_get(view->document, key);
}

static const char *plural(double count)
{
    return count == 1 ? "" : "s";
}

static long long id_in(const json_t *object, const char *key)
{
    double id = json_number_value(json_object_get(object, key));
    return id > 0 && id < 0x1p62 ? (json_int_t)id : 0;
}

static void show_title(struct view *view)
{
    const json_t *run = part(view, "run");
    const char *description = field_text(run, "description");
    char *command = name_for_terminal(field_text(run, "command"));
    int shown = (int)text_fitting(command, COMMAND_WIDTH);
    if (*description)
        page_heading(&view->page, "zprof report: %s", description);
    else
        page_heading(&view->page, "zprof report%s%.*s%s", shown ? ": " : "", shown, command,
                     command[shown] ? "..." : "");
    free(command);

    double events = field_amount(run, "emitted"), dropped = field_amount(run, "dropped");
    double threads = (double)json_array_size(part(view, "threads")), overhead = field_number(run, "overhead_ns");
    if (events == 0) {
        page_line(&view->page, 0, "Nothing has been recorded.");
        return;
    }
    page_line(&view->page, 0, "%s, %s thread%s, %s event%s, %s dropped%s%s", TIME_OF(run, "duration_ns"),
              scaled_count(threads).text, plural(threads), scaled_count(events).text, plural(events),
              dropped > 0 ? scaled_count(dropped).text : "none", isnan(overhead) ? "" : ", overhead at least ",
              isnan(overhead) ? "" : scaled_time(overhead).text);
}

static void show_slowest_frames(struct view *view, const json_t *frames)
{
    char line[SLOWEST_SHOWN * 2 * sizeof(struct scaled) + 32] = "";
    const json_t *slowest = json_object_get(frames, "slowest");
    for (size_t index = 0; index < MIN(json_array_size(slowest), SLOWEST_SHOWN); index++) {
        const json_t *frame = json_array_get(slowest, index);
        snprintf(line + strlen(line), sizeof line - strlen(line), "%s%s (frame %lld)", index ? ", " : "",
                 TIME_OF(frame, "duration_ns"), id_in(frame, "number"));
    }
    if (json_array_size(slowest) > 1)
        page_line(&view->page, 1, "slowest: %s", line);
}

static void show_frames(struct view *view)
{
    const json_t *frames = part(view, "frames"), *per_frame = json_object_get(frames, "per_frame");
    double count = field_amount(frames, "count"), warmup = field_amount(part(view, "run"), "warmup_frames");
    if (count == 0 || strcmp(field_text(frames, "source"), "run") == 0)
        return;
    char *after = warmup > 0 ? text_format(", after %s of warm-up", scaled_count(warmup).text) : text_copy("");
    page_heading(&view->page, "%s frame%s of \"%s\"%s: %s a second", scaled_count(count).text, plural(count),
                 field_text(frames, "name"), after, scaled_number(field_number(frames, "per_second")).text);
    free(after);
    page_line(&view->page, 1, "mean %s, deviation %s, min %s, p50 %s, p95 %s, p99 %s", TIME_OF(frames, "mean_ns"),
              TIME_OF(frames, "std_ns"), TIME_OF(frames, "min_ns"), TIME_OF(frames, "p50_ns"),
              TIME_OF(frames, "p95_ns"), TIME_OF(frames, "p99_ns"));
    show_slowest_frames(view, frames);
    if (!isnan(field_number(per_frame, "launches")))
        page_line(&view->page, 1, "in the median frame: launches %s, syncs %s, allocations %s, copies %s (%s)",
                  COUNT_IN(per_frame, "launches"), COUNT_IN(per_frame, "syncs"), COUNT_IN(per_frame, "allocations"),
                  COUNT_IN(per_frame, "copies"), scaled_bytes(field_number(per_frame, "copy_bytes")).text);
}

static void show_zones(struct view *view)
{
    const json_t *zones = part(view, "zones");
    tree_show(view, zones, "^Zone",
              COLUMNS(COUNT("Calls", "calls"), TIME_SUM("Total", "total_ns"), TIME_SUM("Self", "self_ns"),
                      {"Share", "share", scaled_share, COLUMN_ADDS_UP}, TIME("Mean", "mean_ns"), TIME("p95", "p95_ns"),
                      TIME("Max", "max_ns"), TIME_IF_ANY("Cut off", "partial_ns")),
              view->sort ? view->sort : "total_ns", false);
    tree_show(view, zones, "^CUDA by zone",
              COLUMNS(TIME_IF_ANY("GPU time", "gpu_ns"), COUNT_IF_ANY("Launches", "launches"),
                      COUNT_IF_ANY("Syncs", "syncs"), TIME_IF_ANY("In syncs", "sync_ns"),
                      COUNT_IF_ANY("Copies", "copies"), BYTES_IF_ANY("Copied", "copy_bytes"),
                      COUNT_IF_ANY("Allocs", "allocations")),
              view->sort ? view->sort : "gpu_ns", true);
}

static void add_name(struct grid *grid, const json_t *item)
{
    grid_add(grid, field_text(item, "name"));
}

static void add_zone_and_site(struct grid *grid, const json_t *item)
{
    const json_t *zone = json_object_get(item, "zone");
    grid_take(grid, json_array_size(zone) ? path_text(zone) : text_copy("-"));
    const char *site = field_text(json_object_get(item, "site"), "text");
    grid_add(grid, *site ? site : "-");
}

static void add_copy_site(struct grid *grid, const json_t *item)
{
    grid_add(grid, field_text(item, "direction"));
    add_zone_and_site(grid, item);
}

static void add_call_site(struct grid *grid, const json_t *item)
{
    add_name(grid, item);
    add_zone_and_site(grid, item);
}

static void show_cuda(struct view *view)
{
    const struct column *by_name = COLUMNS(
        COUNT("Calls", "calls"), COUNT_IF_ANY("Failed", "failures"), TIME_SUM("Total", "total_ns"),
        TIME("Mean", "mean_ns"), TIME("p95", "p95_ns"), TIME("Max", "max_ns"), TIME_IF_ANY("Cut off", "partial_ns"));
    rows_show_list(view, part(view, "kernels"), "<Kernel", by_name, add_name);
    rows_show_list(view, part(view, "api"), "<CUDA call", by_name, add_name);
    rows_show_list(view, part(view, "memcpy_sites"), "<Copy|/Zone|<Site",
                   COLUMNS(COUNT("Calls", "calls"), BYTES_SUM("Bytes", "bytes"), BYTES("Largest", "largest_bytes"),
                           TIME_SUM("In calls", "total_ns"), {"Bandwidth", "bytes_per_second", scaled_rate, 0}),
                   add_copy_site);
    rows_show_list(view, part(view, "call_sites"), "<CUDA call|/Zone|<Site",
                   COLUMNS(COUNT("Calls", "calls"), TIME_SUM("In calls", "total_ns"), TIME_SUM("GPU time", "gpu_ns")),
                   add_call_site);
}

static void add_memory_zone(struct grid *grid, const json_t *item)
{
    grid_take(grid, path_text(json_object_get(item, "path")));
    grid_add(grid, field_text(item, "kind"));
}

static bool device_was_used(const json_t *device)
{
    return field_amount(device, "busy_ns") > 0 || json_array_size(json_object_get(device, "memory"));
}

static void show_device(struct view *view, const json_t *device, bool shows_zones)
{
    const char *name = field_text(device, "name");
    char *owner = json_array_size(part(view, "processes")) > 1 ? text_format(" of process %lld", id_in(device, "pid"))
                                                               : text_copy("");
    page_heading(&view->page, "GPU %lld%s%s%s", id_in(device, "id"), owner, *name ? ": " : "", name);
    free(owner);
    double busy = field_amount(device, "busy_ns"), idle = field_amount(device, "idle_ns");
    if (busy > 0)
        page_line(&view->page, 1, "busy %s (%s), idle %s; kernels %s, copies %s, memsets %s", scaled_time(busy).text,
                  scaled_share(busy / (busy + idle)).text, scaled_time(idle).text, TIME_OF(device, "kernel_ns"),
                  TIME_OF(device, "copy_ns"), TIME_OF(device, "memset_ns"));
    if (field_amount(device, "unattributed_ns") > 0)
        page_line(&view->page, 1, "%s of this has no known launch", TIME_OF(device, "unattributed_ns"));
    field_each (memory, device, "memory")
        page_line(&view->page, 1, "%s memory: %s at peak, %s at the end", field_text(memory, "kind"),
                  scaled_bytes(field_number(memory, "peak_bytes")).text,
                  scaled_bytes(field_number(memory, "in_use_bytes")).text);
    if (shows_zones)
        tree_show(view, json_object_get(device, "zones"), "^Zone",
                  COLUMNS(TIME_SUM("GPU time", "gpu_ns"), COUNT("Operations", "operations")), "gpu_ns", true);
    rows_show_list(view, json_object_get(device, "memory_by_zone"), "/Allocated in|<Kind",
                   COLUMNS(COUNT("Allocs", "allocations"), BYTES_SUM("Bytes", "allocated_bytes"),
                           BYTES("Peak", "peak_bytes"), BYTES_SUM("At the end", "in_use_bytes")),
                   add_memory_zone);
}

static void show_devices(struct view *view)
{
    size_t used = 0, with_zones = 0;
    field_each (device, view->document, "devices")
        with_zones += json_array_size(json_object_get(device, "zones")) != 0;
    field_each (device, view->document, "devices") {
        /* With one device, its zones are those of the table above. */
        if (device_was_used(device) && used++ < view->top)
            show_device(view, device, with_zones > 1);
    }
    if (used > view->top)
        page_heading(&view->page, "(%zu more GPUs)", used - view->top);
}

static void show_straggler(struct view *view, const json_t *straggler)
{
    const char *by = field_text(straggler, "by");
    const json_t *path = json_object_get(straggler, "zone");
    struct scaled excess = scaled_share(field_number(straggler, "excess"));
    char *zone = path_text(path);
    page_gap(&view->page);
    if (strcmp(by, "zone") == 0)
        page_line(&view->page, 0, "The straggler is rank %lld: it spends %s longer in \"%s\" than any other.",
                  id_in(straggler, "rank"), excess.text, zone);
    else
        page_line(&view->page, 0, "The straggler is rank %lld: its %s take %s longer than the others'%s%s%s.",
                  id_in(straggler, "rank"), strcmp(by, "frame") == 0 ? "frames" : "zones", excess.text,
                  json_array_size(path) ? ", most of all in \"" : "", json_array_size(path) ? zone : "",
                  json_array_size(path) ? "\"" : "");
    free(zone);
}

static int compare_ranks(const void *left, const void *right)
{
    const json_t *a = *(json_t *const *)left, *b = *(json_t *const *)right;
    return id_in(a, "rank") != id_in(b, "rank") ? COMPARE(id_in(a, "rank"), id_in(b, "rank"))
                                                : COMPARE(id_in(a, "pid"), id_in(b, "pid"));
}

static void show_processes(struct view *view)
{
    const struct column *columns =
        COLUMNS(TIME("In zones", "zone_ns"), COUNT_IF_ANY("Frames", "frames"), TIME("Mean", "frame_mean_ns"),
                TIME("p95", "frame_p95_ns"), TIME_SUM("GPU time", "gpu_ns"), TIME_IF_ANY("In syncs", "sync_ns"));
    if (json_array_size(part(view, "processes")) < 2)
        return;
    ARRAY(json_t *) processes = {0};
    size_t ranks = 0, shown = 0;
    field_each (process, view->document, "processes") {
        *array_push(&processes) = process;
        ranks += json_is_number(json_object_get(process, "rank"));
    }
    array_sort(&processes, compare_ranks);

    const json_t *straggler = part(view, "straggler");
    struct grid grid = rows_start(view, ranks ? "<Rank|<Host|Pid" : "<Process|<Host|Pid", columns);
    json_t *rest = NULL;
    array_each (process, &processes) {
        const json_t *rank = json_object_get(*process, "rank");
        bool straggles = json_is_number(rank) && json_equal(rank, json_object_get(straggler, "rank"));
        if (shown++ >= MAX(view->top, PROCESSES_SHOWN) && !straggles) {
            rows_fold(&rest, columns, *process);
            continue;
        }
        grid_take(&grid, json_is_number(rank) ? text_format("%lld", id_in(*process, "rank"))
                                              : text_copy(field_text(*process, "program")));
        grid_add(&grid, field_text(*process, "host"));
        grid_take(&grid, text_format("%lld", id_in(*process, "pid")));
        rows_add_figures(&grid, columns, *process);
    }
    rows_add_folded(&grid, columns, rest, 0);
    grid_finish(&grid);
    array_free(&processes);
    if (json_is_object(straggler)) {
        show_straggler(view, straggler);
    } else if (ranks > 1) {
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
                        : nests ? text_format("%s (%lld)", field_text(thread, "thread"), id_in(thread, "tid"))
                                : text_format("ranges of %lld", id_in(thread, "pid")));
        grid_take(grid, text_format("%s%s", nests && skipped && !index ? "... > " : "", field_text(span, "name")))
            ->indent = nests ? (int)index : 0;
        grid_add(grid, TIME_OF(span, "age_ns"));
    }
}

static void show_where_it_stood(struct view *view)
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

/* Its innermost few names say enough. */
static char *short_path_text(const json_t *path)
{
    size_t depth = json_array_size(path), skipped = depth > EVIDENCE_DEPTH ? depth - EVIDENCE_DEPTH : 0;
    json_t *inner = skipped ? json_pack("[s]", "...") : json_array();
    for (size_t level = skipped; level < depth; level++)
        json_array_append(inner, json_array_get(path, level));
    char *text = path_text(inner);
    json_decref(inner);
    return text;
}

static void show_evidence(struct view *view, const json_t *evidence)
{
    char *zone = short_path_text(json_object_get(evidence, "zone"));
    const char *site = field_text(evidence, "site");
    double calls = field_number(evidence, "calls");
    char *count = calls > 0 ? text_format(", %s call%s", scaled_count(calls).text, plural(calls)) : text_copy("");
    page_line(&view->page, 2, "%s in %s%s%s%s", TIME_OF(evidence, "time_ns"), zone, *site ? " at " : "", site, count);
    free(count);
    free(zone);
}

static void show_findings(struct view *view)
{
    if (json_array_size(part(view, "findings")))
        page_heading(&view->page, "Findings");
    field_each (finding, view->document, "findings") {
        page_line(&view->page, 1, "%s At stake: %s.", field_text(finding, "message"), TIME_OF(finding, "time_ns"));
        field_each (evidence, finding, "evidence")
            show_evidence(view, evidence);
        page_line(&view->page, 2, "%s", field_text(finding, "advice"));
    }
}

static void add_thread(struct grid *grid, const json_t *thread)
{
    grid_take(grid, text_format("%s (%lld)", field_text(thread, "name"), id_in(thread, "tid")));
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

static void show_notes(struct view *view)
{
    struct page *page = &view->page;
    const json_t *run = part(view, "run");
    const char *gpu = field_text(run, "gpu");
    page_gap(page);
    if (*gpu && strcmp(gpu, GPU_OK) != 0 && (strcmp(gpu, GPU_NOT_USED) != 0 || json_array_size(part(view, "api"))))
        page_line(page, 0, "No GPU data: %s.", gpu);
    for (int loss = 0; loss < LOSS_KINDS; loss++) {
        if (field_amount(run, loss_keys[loss]) > 0)
            page_line(page, 0, "Incomplete: %s: %s.", loss_phrases[loss], COUNT_IN(run, loss_keys[loss]));
    }
    double partial = 0;
    field_each (zone, view->document, "zones")
        partial += field_amount(zone, "partial_calls");
    field_each (call, view->document, "api")
        partial += field_amount(call, "partial_calls");
    if (partial > 0)
        page_line(page, 0, "\"Cut off\" is time in what never ended or lay partly outside the capture window.");
    field_each (note, run, "notes") {
        if (json_is_string(note) && note_index < MAX(view->top, DEFAULT_TOP))
            page_line(page, 0, "%s", json_string_value(note));
        else if (note_index == MAX(view->top, DEFAULT_TOP))
            page_line(page, 0, "The JSON has more notes.");
    }
    size_t runs = json_array_size(part(view, "runs"));
    if (runs)
        page_line(page, 0, "The report holds %zu run%s.", runs, plural((double)runs));
}

char *report_format(const json_t *document, const struct table_options *options)
{
    struct table_options chosen = options ? *options : (struct table_options){0};
    struct view view = {
        .page = {.markdown = chosen.markdown, .color = chosen.color},
        .document = document,
        .sort = chosen.sort,
        .filter = chosen.filter ? chosen.filter : "",
        .depth = chosen.depth > 0 ? (size_t)chosen.depth : SIZE_MAX,
        .top = chosen.top > 0 ? (size_t)chosen.top : DEFAULT_TOP,
        .top_is_chosen = chosen.top > 0,
    };
    show_title(&view);
    show_frames(&view);
    show_zones(&view);
    show_cuda(&view);
    show_devices(&view);
    show_processes(&view);
    show_where_it_stood(&view);
    show_troubled_threads(&view);
    show_findings(&view);
    show_notes(&view);
    return page_finish(&view.page);
}
