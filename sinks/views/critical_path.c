/* The sections behind the answer: where the GPUs' time goes, the critical path, and the ranks' waits. */
#include "sinks/views/listing.h"

#define SLOWER_FRAME 1.2 /* times the typical one, from which the slowest frame's path is shown beside it */

static void add_share(struct grid *grid, double ns, double total_ns)
{
    grid_add(grid, scaled_share(ns > 0 ? ns / total_ns : NAN).text);
}

static void show_gpu_time(struct view *view)
{
    struct grid grid =
        grid_new(&view->page, "<GPU's time|Compute|Comm.|(hidden)|Copies|Idle: host|Latency|Stream|Gaps|Other");
    size_t shown = 0;
    list_each (device, &view->report->devices) {
        double total_ns = amount(device->busy_ns) + amount(device->idle_ns);
        if (total_ns <= 0 || isnan(device->compute_ns) || shown++ >= view->top)
            continue;
        if (view->report->processes.count > 1 && !isnan(device->rank))
            grid_format(&grid, "%.0f of rank %.0f", amount(device->id), device->rank);
        else
            grid_format(&grid, "%.0f", amount(device->id));
        const struct report_idle_causes *idle = &device->idle_causes;
        double exposed_ns = device->communication_ns - amount(device->overlap_ns);
        double parts[] = {device->compute_ns, exposed_ns,   device->overlap_ns, device->transfer_ns, idle->host,
                          idle->launch,       idle->stream, idle->gaps,         idle->other};
        for (size_t part = 0; part < COUNT_OF(parts); part++)
            add_share(&grid, parts[part], total_ns);
    }
    grid_finish(&grid);
}

static double time_in_step(const struct report_path *path, const struct report_path_step *wanted)
{
    list_each (step, &path->steps) {
        if (!strcmp(step->name, wanted->name) && !strcmp(step->kind, wanted->kind) &&
            amount(step->rank) == amount(wanted->rank))
            return step->total_ns;
    }
    return NAN;
}

static void show_steps(struct view *view, const struct report_path *path, const struct report_path *typical,
                       size_t rows)
{
    const char *subject = isnan(path->frame) ? "the run"
                                             : arena_format(view->arena, "%s frame (%.0f)",
                                                            typical ? "the slowest" : "a typical", path->frame);
    struct grid grid = grid_new(
        &view->page, arena_format(view->arena, "<Critical path of %s|<Kind|<Function|Time|Share|Typically", subject));
    double total_ns = amount(path->total_ns), rest_ns = total_ns;
    list_each (step, &path->steps) {
        if (!rows-- || amount(step->total_ns) < total_ns / 200 || !strcmp(step->name, FOLDED_TEXT))
            break;
        grid_add(&grid, step->name);
        grid_add(&grid,
                 isnan(step->rank) ? step->kind : arena_format(view->arena, "%s, rank %.0f", step->kind, step->rank));
        grid_add(&grid, step->function);
        grid_add(&grid, scaled_time(step->total_ns).text);
        add_share(&grid, step->total_ns, total_ns);
        grid_add(&grid, scaled_time(typical ? time_in_step(typical, step) : NAN).text);
        rest_ns -= amount(step->total_ns);
    }
    if (rest_ns > total_ns / 200 && rest_ns < total_ns) {
        grid_add(&grid, "(the rest)")->style = STYLE_FAINT;
        grid_add(&grid, "");
        grid_add(&grid, "");
        grid_add(&grid, scaled_time(rest_ns).text);
        add_share(&grid, rest_ns, total_ns);
    }
    grid_finish(&grid);
}

static void add_rank(struct view *view, const void *waits)
{
    grid_format(&view->grid, "%.0f", amount(((const struct report_rank_waits *)waits)->rank));
}

void view_show_critical_path(struct view *view)
{
    const struct report_data *report = view->report;
    const struct report_path *typical = &report->critical_path.typical, *slowest = &report->critical_path.slowest;
    show_gpu_time(view);
    /* Without a GPU or other ranks, the zones and functions already say what a typical path would. */
    if (!*view->filter && (report->devices.count || report->rank_waits.count))
        show_steps(view, typical, NULL, view->top);
    if (!*view->filter && slowest->total_ns > SLOWER_FRAME * typical->total_ns)
        show_steps(view, slowest, typical, view_few(view));
    listing_show(view, report->rank_waits, report_rank_waits, "<Collectives of rank", .add_names = add_rank,
                 .order = AT(caused_ns),
                 FIGURES({"Matched", AT(collectives), AS_COUNT | SUMMED}, {"Came last", AT(last), AS_COUNT | SUMMED},
                         {"Waited", AT(waited_ns), AS_TIME}, {"Kept others waiting", AT(caused_ns), AS_TIME}));
}
