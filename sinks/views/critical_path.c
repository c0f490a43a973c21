/* The tables behind the answer: where the GPUs' time goes, the critical path, and the ranks' waits. */
#include "core/containers.h"
#include "sinks/views/view.h"

#include <string.h>

#define SLOWER_FRAME 1.2 /* times the typical one, from which the slowest frame's path is shown beside it */

static char *word_device(const struct view *view, const json_t *device)
{
    field_each (process, view->document, "processes") {
        if (json_array_size(view_part(view, "processes")) > 1 && json_is_number(json_object_get(process, "rank")) &&
            field_id(process, "pid") == field_id(device, "pid"))
            return text_format("%lld of rank %lld", field_id(device, "id"), field_id(process, "rank"));
    }
    return text_format("%lld", field_id(device, "id"));
}

static void add_share(struct grid *grid, double ns, double total_ns)
{
    grid_add(grid, scaled_share(ns > 0 ? ns / total_ns : NAN).text);
}

static void show_gpu_time(struct view *view)
{
    static const char causes[][8] = {"host", "launch", "stream", "gaps", "other"};
    struct grid grid =
        grid_new(&view->page, "<GPU's time|Compute|Comm.|(hidden)|Copies|Idle: host|Latency|Stream|Gaps|Other");
    size_t shown = 0;
    field_each (device, view->document, "devices") {
        double total_ns = field_amount(device, "busy_ns") + field_amount(device, "idle_ns");
        double communication_ns = field_amount(device, "communication_ns"),
               overlap_ns = field_amount(device, "overlap_ns");
        if (total_ns <= 0 || isnan(field_number(device, "compute_ns")) || shown++ >= view->top)
            continue;
        grid_take(&grid, word_device(view, device));
        add_share(&grid, field_amount(device, "compute_ns"), total_ns);
        add_share(&grid, communication_ns - overlap_ns, total_ns);
        add_share(&grid, overlap_ns, total_ns);
        add_share(&grid, field_amount(device, "transfer_ns"), total_ns);
        for (size_t cause = 0; cause < COUNT_OF(causes); cause++)
            add_share(&grid, field_amount(json_object_get(device, "idle_causes"), causes[cause]), total_ns);
    }
    grid_finish(&grid);
}

static double time_in_step(const json_t *path, const json_t *wanted)
{
    field_each (step, path, "steps") {
        if (!strcmp(field_text(step, "name"), field_text(wanted, "name")) &&
            !strcmp(field_text(step, "kind"), field_text(wanted, "kind")) &&
            field_id(step, "rank") == field_id(wanted, "rank"))
            return field_number(step, "total_ns");
    }
    return NAN;
}

static void show_steps(struct view *view, const json_t *path, const json_t *typical, size_t rows)
{
    double total_ns = field_amount(path, "total_ns");
    char *headings = !json_is_number(json_object_get(path, "frame"))
                         ? text_copy("<Critical path of the run|<Kind|<Function|Time|Share|Typically")
                         : text_format("<Critical path of %s frame (%lld)|<Kind|<Function|Time|Share|Typically",
                                       typical ? "the slowest" : "a typical", field_id(path, "frame"));
    struct grid grid = grid_new(&view->page, headings);
    double rest_ns = total_ns;
    field_each (step, path, "steps") {
        if (step_index >= rows || field_amount(step, "total_ns") < total_ns / 200 ||
            !strcmp(field_text(step, "name"), FOLDED_TEXT))
            break;
        const char *kind = field_text(step, "kind");
        grid_add(&grid, field_text(step, "name"));
        grid_take(&grid, json_object_get(step, "rank") ? text_format("%s, rank %lld", kind, field_id(step, "rank"))
                                                       : text_copy(kind));
        grid_add(&grid, field_text(step, "function"));
        grid_add(&grid, TIME_OF(step, "total_ns"));
        add_share(&grid, field_amount(step, "total_ns"), total_ns);
        grid_add(&grid, scaled_time(time_in_step(typical, step)).text);
        rest_ns -= field_amount(step, "total_ns");
    }
    if (rest_ns > total_ns / 200 && rest_ns < total_ns) {
        grid_add(&grid, "(the rest)")->style = STYLE_FAINT;
        grid_add(&grid, "");
        grid_add(&grid, "");
        grid_add(&grid, scaled_time(rest_ns).text);
        add_share(&grid, rest_ns, total_ns);
        grid_end_row(&grid);
    }
    grid_finish(&grid);
    free(headings);
}

/* Without a GPU or other ranks, the zones and functions already say what a typical path would. */
static void show_critical_path(struct view *view)
{
    const json_t *path = view_part(view, "critical_path"), *slowest = json_object_get(path, "slowest");
    if (*view->filter)
        return;
    if (json_array_size(view_part(view, "devices")) || json_array_size(view_part(view, "rank_waits")))
        show_steps(view, path, NULL, view->top);
    if (field_number(slowest, "total_ns") > SLOWER_FRAME * field_number(path, "total_ns"))
        show_steps(view, slowest, path, view_few(view));
}

static void add_rank(struct grid *grid, const json_t *item)
{
    grid_take(grid, text_format("%lld", field_id(item, "rank")));
}

void table_show_critical_path(struct view *view)
{
    show_gpu_time(view);
    show_critical_path(view);
    json_t *waits = json_copy(view_part(view, "rank_waits"));
    json_sort_by(waits, "caused_ns");
    rows_show_list(view, waits, "<Collectives of rank",
                   COLUMNS(COUNT("Matched", "collectives"), COUNT("Came last", "last"), TIME("Waited", "waited_ns"),
                           TIME("Kept others waiting", "caused_ns")),
                   add_rank);
    json_decref(waits);
}
