/* What a report's page holds. Every list is cut to its heaviest items, which bounds the size of the file. */
#include "sinks/views/html.h"

#include "sinks/tables/rows_json.h"
#include "sinks/views/tree.h"

#define LIST_ROWS 200
#define TREE_ROWS 1500
#define FLAME_NODES 2000
#define FLAME_NAME_WIDTH 120
#define PATH_STEPS 10
#define LEAST_STEP_SHARE 0.01
#define GPUS_DRAWN 64
#define FRAME_CHARTS 16

/* The known numbers of a row, which is all that a chart needs of most. */
static json_t *numbers_of(struct row_type type, const void *row)
{
    json_t *numbers = json_object();
    for (const struct table_column *column = type.columns; column < type.columns + type.count; column++) {
        if (column->kind <= COLUMN_REAL && !isnan(number_at(row, column->offset)))
            json_object_set_new(numbers, column->name, json_real(number_at(row, column->offset)));
    }
    return numbers;
}

static json_t *words(const char *text)
{
    return words_taken(text_copy(text));
}

static json_t *describe_findings(const struct answer *answer)
{
    json_t *findings = json_array();
    for (const struct worded_finding *first = answer->first; first < answer->first + answer->count; first++)
        json_array_append_new(findings, json_pack("{so so so so so so}", "others", words(first->other_places), "kind",
                                                  words(first->kind), "saving", words(first->saving), "place",
                                                  words(first->place), "message", words(first->message), "advice",
                                                  words(first->advice)));
    return findings;
}

static void add_tile(json_t *tiles, const char *label, struct scaled value)
{
    if (strcmp(value.text, "-") != 0)
        json_array_append_new(tiles, json_pack("[ss]", label, value.text));
}

static json_t *describe_tiles(const struct report_data *report)
{
    json_t *tiles = json_array();
    const struct report_frames *frames = &report->frames;
    double busy = list_total(&report->devices, busy_ns), idle = list_total(&report->devices, idle_ns);
    add_tile(tiles, "Run", scaled_time(report->run.duration_ns));
    if (strcmp(frames->source, "run") != 0 && frames->count > 0) {
        add_tile(tiles, "Frames", scaled_count(frames->count));
        add_tile(tiles, "Median frame", scaled_time(frames->time.p50_ns));
        add_tile(tiles, "95th percentile", scaled_time(frames->time.p95_ns));
    }
    add_tile(tiles, "Peak memory", scaled_bytes(report->memory.job.peak_bytes));
    add_tile(tiles, "GPU busy", scaled_share(measured(busy > 0, busy / (busy + idle))));
    add_tile(tiles, "Launches a frame", scaled_count(measured(busy > 0, frames->per_frame.cuda.launches)));
    return tiles;
}

/* Each node becomes [name, parent or -1, nanoseconds or bytes, whether it is Python's]. */
static void add_flame(json_t *flames, const char *title, report_stack_node_list nodes)
{
    if (!nodes.count)
        return;
    json_t *packed = json_array();
    for (size_t index = 0; index < MIN(nodes.count, 2 * FLAME_NODES); index++) {
        const struct report_stack_node *node = nodes.items[index];
        json_array_append_new(
            packed,
            json_pack("[o i f b]", words_taken(name_fitted(node->function.name, FLAME_NAME_WIDTH, CUT_MIDDLE)),
                      node->parent < (double)index ? (int)node->parent : -1,
                      amount(node->total_ns) + amount(node->bytes), strcmp(node->function.language, "python") == 0));
    }
    json_array_append_new(
        flames, json_pack("{ss so sb}", "title", title, "nodes", packed, "in_bytes", !isnan(nodes.items[0]->bytes)));
}

static json_t *describe_flames(struct view *view)
{
    typedef struct report_zone listed;
    json_t *flames = json_array();
    add_flame(flames, "Zones", tree_heaviest(view, &view->report->zones, AT(time.total_ns), FLAME_NODES));
    add_flame(flames, "GPU time by zone", tree_heaviest(view, &view->report->zones, AT(cuda.gpu_ns), FLAME_NODES));
    add_flame(flames, "Sampled stacks", view->report->stacks);
    add_flame(flames, "Memory at its peak", view->report->memory.stacks);
    return flames;
}

static json_t *label_process(double rank, double pid)
{
    return isnan(rank) ? json_sprintf("Process %.0f", amount(pid)) : json_sprintf("Rank %.0f", rank);
}

static json_t *describe_gpus(const struct report_data *report)
{
    json_t *gpus = json_array();
    list_each (device, &report->devices) {
        if (!(device->busy_ns > 0) || json_array_size(gpus) == GPUS_DRAWN)
            continue;
        json_t *owner = report->processes.count > 1 ? label_process(device->rank, device->pid) : json_string("");
        json_array_append_new(gpus, json_pack("{so so so}", "owner", owner, "figures",
                                              numbers_of(report_device_type(), device), "idle_causes",
                                              numbers_of(report_idle_causes_type(), &device->idle_causes)));
    }
    return gpus;
}

static void add_path(json_t *paths, const char *title, const struct report_path *path)
{
    if (!(path->total_ns > 0))
        return;
    json_t *steps = json_array();
    for (size_t index = 0; index < MIN(path->steps.count, PATH_STEPS); index++) {
        const struct report_path_step *step = path->steps.items[index];
        if (step->total_ns >= LEAST_STEP_SHARE * path->total_ns)
            json_array_append_new(steps, json_pack("{ss so sf}", "kind", step->kind, "name",
                                                   words_taken(name_fitted(step->name, FLAME_NAME_WIDTH, CUT_END)),
                                                   "total_ns", step->total_ns));
    }
    json_array_append_new(paths,
                          json_pack("{ss so so so}", "title", title, "facts", numbers_of(report_path_type(), path),
                                    "by_kind", numbers_of(report_time_by_kind_type(), &path->by_kind), "steps", steps));
}

static json_t *describe_paths(const struct report_critical_path *path)
{
    json_t *paths = json_array();
    add_path(paths, isnan(path->typical.frame) ? "The run" : "A typical frame", &path->typical);
    add_path(paths, "The slowest frame", &path->slowest);
    return paths;
}

static json_t *describe_frame_times(const struct report_data *report)
{
    json_t *charts = json_array();
    list_each (process, &report->processes) {
        if (process->frame_times.mean_ns.count < 2 || json_array_size(charts) == FRAME_CHARTS)
            continue;
        json_t *chart = row_to_json(report_frame_times_type(), &process->frame_times);
        json_object_set_new(chart, "title", label_process(process->own.rank, process->own.pid));
        json_object_set_new(chart, "median_ns", json_real(amount(process->frame_p50_ns)));
        json_array_append_new(charts, chart);
    }
    return charts;
}

static void add_memory_chart(json_t *charts, json_t *title, const struct report_memory_levels *levels)
{
    json_t *chart = row_to_json(report_memory_levels_type(), levels);
    json_object_set_new(chart, "title", title);
    if (levels->bytes.count > 1 && json_array_size(charts) < FRAME_CHARTS)
        json_array_append(charts, chart);
    json_decref(chart);
}

static json_t *describe_memory(const struct report_memory *memory)
{
    json_t *charts = json_array();
    add_memory_chart(charts, json_string("The job"), &memory->job);
    for (size_t index = 0; memory->host.count > 1 && index < memory->host.count; index++) {
        const struct report_process_memory *process = memory->host.items[index];
        add_memory_chart(charts, label_process(process->rank, process->pid), &process->levels);
    }
    return charts;
}

static json_t *describe_alarm(const text_list *sentences)
{
    json_t *alarm = json_array();
    list_each (sentence, sentences)
        json_array_append_new(alarm, words(sentence));
    return alarm;
}

int html_write_report(const char *path, const struct report_data *report)
{
    struct view view = {.page = {.blocks = json_array()},
                        .report = report,
                        .arena = arena_new(),
                        .filter = "",
                        .depth = SIZE_MAX,
                        .top = LIST_ROWS,
                        .tree_rows = TREE_ROWS,
                        .top_is_chosen = true,
                        .by_thread = true};
    view_show_details(&view);
    struct answer answer = view_word_answer(&view);
    json_t *content = json_pack(
        "{so so so so ss so so so so so so}", "title", words(answer.title), "summary", words(answer.summary), "what_if",
        words(answer.what_if), "findings", describe_findings(&answer), "verdict", report->summary.bound_by, "tiles",
        describe_tiles(report), "frame_times", describe_frame_times(report), "flames", describe_flames(&view), "gpus",
        describe_gpus(report), "paths", describe_paths(&report->critical_path), "blocks", view.page.blocks);
    json_object_set_new(content, "alarm", describe_alarm(&answer.alarm));
    json_object_set_new(content, "memory", describe_memory(&report->memory));
    int error = html_write(path, content);
    json_decref(content);
    arena_free(view.arena);
    return error;
}
