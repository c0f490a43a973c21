/* What a report's page holds. Every list is cut to its heaviest items, which bounds the size of the file. */
#include "sinks/views/html.h"

#include "sinks/views/view.h"

#define LIST_ROWS 200
#define TREE_ROWS 1500
#define FLAME_NODES 2000
#define FLAME_NAME_WIDTH 120
#define PATH_STEPS 10
#define LEAST_STEP_SHARE 0.01
#define GPUS_DRAWN 64
#define FRAME_CHARTS 16

/* The fields that are numbers, which is all that a chart needs of most items. */
static json_t *numbers_of(json_t *item)
{
    json_t *numbers = json_object(), *value;
    const char *key;
    json_object_foreach (item, key, value) {
        if (json_is_number(value))
            json_object_set(numbers, key, value);
    }
    return numbers;
}

static json_t *fitted(const char *name, enum cut cut)
{
    char *text = name_fitted(name, FLAME_NAME_WIDTH, cut);
    json_t *string = json_string(text);
    free(text);
    return string;
}

static void add_tile(json_t *tiles, const char *label, struct scaled value)
{
    if (strcmp(value.text, "-") != 0)
        json_array_append_new(tiles, json_pack("[ss]", label, value.text));
}

static json_t *describe_tiles(const json_t *document)
{
    json_t *tiles = json_array();
    const json_t *frames = json_object_get(document, "frames");
    double busy = 0, idle = 0;
    field_each (device, document, "devices") {
        busy += field_amount(device, "busy_ns");
        idle += field_amount(device, "idle_ns");
    }
    add_tile(tiles, "Run", scaled_time(field_number(json_object_get(document, "run"), "duration_ns")));
    if (strcmp(field_text(frames, "source"), "run") != 0 && field_amount(frames, "count") > 0) {
        add_tile(tiles, "Frames", scaled_count(field_number(frames, "count")));
        add_tile(tiles, "Median frame", scaled_time(field_number(frames, "p50_ns")));
        add_tile(tiles, "95th percentile", scaled_time(field_number(frames, "p95_ns")));
    }
    add_tile(tiles, "GPU busy", scaled_share(busy > 0 ? busy / (busy + idle) : NAN));
    add_tile(tiles, "Launches a frame",
             scaled_count(busy > 0 ? field_number(json_object_get(frames, "per_frame"), "launches") : NAN));
    return tiles;
}

/* Takes `nodes`. Each becomes [name, parent or -1, nanoseconds, whether it is Python's]. */
static void add_flame(json_t *flames, const char *title, json_t *nodes)
{
    json_t *packed = json_array(), *node;
    size_t index;
    json_array_foreach (nodes, index, node) {
        double parent = field_number(node, "parent");
        if (index < 2 * FLAME_NODES)
            json_array_append_new(packed, json_pack("[o i f b]", fitted(field_text(node, "name"), CUT_MIDDLE),
                                                    parent >= 0 && parent < (double)index ? (int)parent : -1,
                                                    field_amount(node, "total_ns"),
                                                    strcmp(field_text(node, "language"), "python") == 0));
    }
    if (json_array_size(packed))
        json_array_append_new(flames, json_pack("{ss sO}", "title", title, "nodes", packed));
    json_decref(packed);
    json_decref(nodes);
}

static json_t *describe_flames(const json_t *document)
{
    json_t *flames = json_array();
    const json_t *zones = json_object_get(document, "zones");
    add_flame(flames, "Zones", tree_heaviest(zones, "total_ns", FLAME_NODES));
    add_flame(flames, "GPU time by zone", tree_heaviest(zones, "gpu_ns", FLAME_NODES));
    add_flame(flames, "Sampled stacks", json_incref(json_object_get(document, "stacks")));
    return flames;
}

static json_t *label_process(const json_t *process)
{
    bool has_rank = json_is_number(json_object_get(process, "rank"));
    return json_sprintf("%s %lld", has_rank ? "Rank" : "Process", field_id(process, has_rank ? "rank" : "pid"));
}

/* Empty if there is only one process. */
static json_t *label_owner(const json_t *document, const json_t *device)
{
    field_each (process, document, "processes") {
        if (field_id(process, "pid") == field_id(device, "pid") &&
            json_array_size(json_object_get(document, "processes")) > 1)
            return label_process(process);
    }
    return json_string("");
}

static json_t *describe_gpus(const json_t *document)
{
    json_t *gpus = json_array();
    field_each (device, document, "devices") {
        if (!(field_amount(device, "busy_ns") > 0) || json_array_size(gpus) == GPUS_DRAWN)
            continue;
        json_array_append_new(gpus, json_pack("{so so so}", "owner", label_owner(document, device), "figures",
                                              numbers_of(device), "idle_causes",
                                              numbers_of(json_object_get(device, "idle_causes"))));
    }
    return gpus;
}

static void add_path(json_t *paths, const char *title, const json_t *path)
{
    json_t *steps = json_array();
    field_each (step, path, "steps") {
        if (step_index < PATH_STEPS &&
            field_amount(step, "total_ns") >= LEAST_STEP_SHARE * field_amount(path, "total_ns"))
            json_array_append_new(steps, json_pack("{ss so sf}", "kind", field_text(step, "kind"), "name",
                                                   fitted(field_text(step, "name"), CUT_END), "total_ns",
                                                   field_amount(step, "total_ns")));
    }
    if (field_amount(path, "total_ns") > 0)
        json_array_append_new(paths,
                              json_pack("{ss so so sO}", "title", title, "facts", numbers_of((json_t *)path), "by_kind",
                                        numbers_of(json_object_get(path, "by_kind")), "steps", steps));
    json_decref(steps);
}

static json_t *describe_paths(const json_t *document)
{
    json_t *paths = json_array();
    const json_t *typical = json_object_get(document, "critical_path");
    add_path(paths, json_is_number(json_object_get(typical, "frame")) ? "A typical frame" : "The run", typical);
    add_path(paths, "The slowest frame", json_object_get(typical, "slowest"));
    return paths;
}

static json_t *describe_frame_times(const json_t *document)
{
    json_t *charts = json_array();
    field_each (process, document, "processes") {
        json_t *times = json_object_get(process, "frame_times"), *means = json_object_get(times, "mean_ns");
        json_t *longest = json_object_get(times, "max_ns");
        if (json_array_size(means) < 2 || !json_is_array(longest) || json_array_size(charts) == FRAME_CHARTS)
            continue;
        json_array_append_new(charts,
                              json_pack("{so sI sI sO sO sf}", "title", label_process(process), "first",
                                        (json_int_t)field_id(times, "first"), "stride",
                                        (json_int_t)field_id(times, "frames_per_point"), "means", means, "longest",
                                        longest, "median_ns", field_amount(process, "frame_p50_ns")));
    }
    return charts;
}

int html_write_report(const char *path, const struct report_data *report)
{
    json_t *document = report_data_to_json(report);
    struct view view = {.page = {.blocks = json_array()},
                        .document = document,
                        .filter = "",
                        .depth = SIZE_MAX,
                        .top = LIST_ROWS,
                        .tree_rows = TREE_ROWS,
                        .top_is_chosen = true,
                        .by_thread = true};
    table_show_details(&view);
    json_t *content = table_word_answer(document);
    json_object_update_new(content, json_pack("{ss so so so so so so}", "verdict",
                                              field_text(json_object_get(document, "summary"), "bound_by"), "tiles",
                                              describe_tiles(document), "frame_times", describe_frame_times(document),
                                              "flames", describe_flames(document), "gpus", describe_gpus(document),
                                              "paths", describe_paths(document), "blocks", view.page.blocks));
    int error = html_write(path, content);
    json_decref(content);
    json_decref(document);
    return error;
}
