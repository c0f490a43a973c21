/* The report's table, section by section. */
#include "sinks/views/view.h"

#include "core/read/describe.h"

#include <stdio.h>

#define DEFAULT_TOP 10
#define DEFAULT_TREE_ROWS 20
#define SLOWEST_SHOWN 3

static void show_extent(struct view *view)
{
    const json_t *run = view_part(view, "run");
    double events = field_amount(run, "emitted"), dropped = field_amount(run, "dropped");
    double threads = (double)json_array_size(view_part(view, "threads")), overhead = field_number(run, "overhead_ns");
    page_gap(&view->page);
    if (events == 0) {
        if (!json_is_object(view_part(view, "sampling")))
            page_line(&view->page, 0, "Nothing has been recorded.");
        return;
    }
    page_line(&view->page, 0, "%s, %s thread%s, %s event%s, %s dropped%s%s", TIME_OF(run, "duration_ns"),
              scaled_count(threads).text, plural_ending(threads), scaled_count(events).text, plural_ending(events),
              dropped > 0 ? scaled_count(dropped).text : "none", isnan(overhead) ? "" : ", overhead at least ",
              isnan(overhead) ? "" : scaled_time(overhead).text);
}

/* Each rank numbers its own frames. */
static struct scaled word_rank_of(const struct view *view, const json_t *frame)
{
    struct scaled words = {""};
    size_t matches = 0;
    field_each (process, view->document, "processes") {
        if (field_id(process, "pid") != field_id(frame, "pid") || !(field_number(process, "rank") >= 0))
            continue;
        snprintf(words.text, sizeof words.text, ", rank %lld", field_id(process, "rank"));
        matches++;
    }
    return matches == 1 && json_array_size(view_part(view, "processes")) > 1 ? words : (struct scaled){""};
}

static void show_slowest_frames(struct view *view, const json_t *frames)
{
    char line[SLOWEST_SHOWN * 3 * sizeof(struct scaled) + 32] = "";
    const json_t *slowest = json_object_get(frames, "slowest");
    for (size_t index = 0; index < MIN(json_array_size(slowest), SLOWEST_SHOWN); index++) {
        const json_t *frame = json_array_get(slowest, index);
        snprintf(line + strlen(line), sizeof line - strlen(line), "%s%s (frame %lld%s)", index ? ", " : "",
                 TIME_OF(frame, "duration_ns"), field_id(frame, "number"), word_rank_of(view, frame).text);
    }
    if (json_array_size(slowest) > 1)
        page_line(&view->page, 1, "slowest: %s", line);
}

static void show_frames(struct view *view)
{
    const json_t *frames = view_part(view, "frames"), *per_frame = json_object_get(frames, "per_frame");
    double count = field_amount(frames, "count"), warmup = field_amount(view_part(view, "run"), "warmup_frames");
    if (count == 0 || strcmp(field_text(frames, "source"), "run") == 0)
        return;
    char *after = warmup > 0 ? text_format(", after %s of warm-up", scaled_count(warmup).text) : text_copy("");
    page_heading(&view->page, "%s frame%s of \"%s\"%s: %s a second", scaled_count(count).text, plural_ending(count),
                 field_text(frames, "name"), after, scaled_number(field_number(frames, "per_second")).text);
    free(after);
    page_line(&view->page, 1, "mean %s, deviation %s, min %s, p50 %s, p95 %s, p99 %s", TIME_OF(frames, "mean_ns"),
              TIME_OF(frames, "std_ns"), TIME_OF(frames, "min_ns"), TIME_OF(frames, "p50_ns"),
              TIME_OF(frames, "p95_ns"), TIME_OF(frames, "p99_ns"));
    show_slowest_frames(view, frames);
    if (field_amount(frames, "launches") + field_amount(frames, "syncs") + field_amount(frames, "allocations") +
            field_amount(frames, "copies") >
        0)
        page_line(&view->page, 1, "in the median frame: launches %s, syncs %s, allocations %s, copies %s (%s)",
                  COUNT_IN(per_frame, "launches"), COUNT_IN(per_frame, "syncs"), COUNT_IN(per_frame, "allocations"),
                  COUNT_IN(per_frame, "copies"), scaled_bytes(field_number(per_frame, "copy_bytes")).text);
}

static void show_notes(struct view *view)
{
    struct page *page = &view->page;
    const json_t *run = view_part(view, "run");
    const char *gpu = field_text(run, "gpu");
    page_gap(page);
    if (*gpu && strcmp(gpu, GPU_OK) != 0 && (strcmp(gpu, GPU_NOT_USED) != 0 || json_array_size(view_part(view, "api"))))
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
    size_t runs = json_array_size(view_part(view, "runs"));
    if (runs)
        page_line(page, 0, "The report holds %zu run%s.", runs, plural_ending((double)runs));
    field_each (suggestion, view->document, "suggestions") {
        if (json_is_string(suggestion))
            page_line(page, 0, "%s", json_string_value(suggestion));
    }
}

void table_show_details(struct view *view)
{
    show_extent(view);
    show_frames(view);
    page_end_section(&view->page);
    table_show_zones(view);
    page_end_section(&view->page);
    table_show_cuda(view);
    void (*const sections[])(struct view *) = {table_show_critical_path, table_show_samples, table_show_collectives,
                                               table_show_mpi, table_show_counters};
    for (size_t index = 0; index < COUNT_OF(sections); index++) {
        page_end_section(&view->page);
        sections[index](view);
    }
    page_end_section(&view->page);
    table_show_processes(view);
    table_show_findings(view);
    page_end_section(&view->page);
    show_notes(view);
}

char *report_format(const struct report_data *report, const struct table_options *options)
{
    json_t *document = report_data_to_json(report);
    struct table_options chosen = options ? *options : (struct table_options){0};
    struct view view = {
        .page = {.markdown = chosen.markdown, .color = chosen.color, .width = chosen.width},
        .document = document,
        .sort = chosen.sort,
        .filter = chosen.filter ? chosen.filter : "",
        .depth = chosen.depth > 0 ? (size_t)chosen.depth : SIZE_MAX,
        .top = chosen.top > 0 ? (size_t)chosen.top : DEFAULT_TOP,
        .tree_rows = chosen.top > 0 ? SIZE_MAX : DEFAULT_TREE_ROWS,
        .top_is_chosen = chosen.top > 0,
        .is_flat = chosen.flat,
        .by_thread = chosen.by_thread,
        .by_process = chosen.by_process,
    };
    table_show_answer(&view);
    table_show_details(&view);
    json_decref(document);
    return page_finish(&view.page);
}
