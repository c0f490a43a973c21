/* Puts the report's parts together. */
#include "sinks/report/analysis.h"

#include "core/read/describe.h"

/* The first process's that is neither null nor empty. */
static json_t *first_known(const json_t *processes, const char *key, json_t *otherwise)
{
    size_t index;
    json_t *process;
    json_array_foreach (processes, index, process) {
        json_t *value = json_object_get(process, key);
        if (json_is_integer(value) || json_string_length(value) || json_object_size(value)) {
            json_decref(otherwise);
            return json_incref(value);
        }
    }
    return otherwise;
}

static json_t *sum_over(const json_t *processes, const char *key, bool is_always_measured)
{
    uint64_t sum = 0;
    bool is_measured = is_always_measured;
    size_t index;
    json_t *process;
    json_array_foreach (processes, index, process) {
        const json_t *value = json_object_get(process, key);
        is_measured |= json_is_integer(value);
        sum += json_integer_value(value);
    }
    return json_measured(is_measured, sum);
}

static json_t *gpu_names(const json_t *devices)
{
    json_t *names = json_array(), *device;
    size_t index;
    json_array_foreach (devices, index, device) {
        const char *name = json_string_value(json_object_get(json_object_get(device, "properties"), "name"));
        size_t place = 0;
        int order = 1;
        while (name && place < json_array_size(names) &&
               (order = strcmp(name, json_string_value(json_array_get(names, place)))) > 0)
            place++;
        if (name && order)
            json_array_insert_new(names, place, json_string(name));
    }
    return names;
}

static bool has_folded_rows(const struct row_table *table)
{
    array_each (row, &table->rows) {
        if (row->name == NAME_FOLDED && !row_is_empty(row))
            return true;
    }
    return false;
}

static void note_folding(struct report *report)
{
    const struct row_tables *tables = &report->tables;
    if (has_folded_rows(&tables->zones))
        report_note(
            report,
            text_format("Short zones past %d distinct paths, and all past %d or %d deep, are folded into \"(other)\".",
                        ROWS_MAX, ZONE_ROWS_MAX, PATH_MAX_DEPTH));
    bool folds = has_folded_rows(&tables->kernels) || has_folded_rows(&tables->api);
    const struct site_row *site;
    map_each (site, &tables->sites)
        folds |= site->key.site == NAME_FOLDED;
    if (folds)
        report_note(report, text_format("Kernels, CUDA calls or sites past %d distinct ones are folded into "
                                        "\"(other)\".",
                                        ROWS_MAX));
}

static json_t *describe_run(const struct report *report)
{
    const json_t *processes = report_main_processes(report);
    json_t *metadata = first_known(processes, "metadata", json_object());
    const char *description = json_string_value(json_object_get(metadata, "description"));
    bool has_processes = json_array_size(processes);
    json_t *run =
        json_pack("{ss so so so so s{so so} so so so}", "description", description ? description : "", "metadata",
                  metadata, "command", first_known(processes, "command", json_string("")), "host",
                  first_known(processes, "host", json_string("")), "rank", first_known(processes, "rank", json_null()),
                  "hardware", "cpu", first_known(processes, "cpu", json_null()), "gpus", gpu_names(report->devices),
                  "duration_ns", json_measured(has_processes, report->end_ns - report->begin_ns), "frames_total",
                  json_count(report->frame_source ? report->frame_sums.total : has_processes), "warmup_frames",
                  json_count(report->frame_sums.warmup));
    json_object_set_new(run, "arguments", first_known(processes, "arguments", json_string("safe")));
    json_object_set_new(run, "begin_ns", json_measured(has_processes, report->begin_ns));
    json_object_set_new(run, "emitted", sum_over(processes, "emitted", true));
    json_object_set_new(run, "retired", sum_over(processes, "retired", true));
    for (int loss = 0; loss < LOSS_KINDS; loss++)
        json_object_set_new(run, loss_keys[loss], sum_over(processes, loss_keys[loss], true));
    json_object_set_new(run, "gpu", json_string(describe_gpu_status(processes)));
    json_object_set_new(run, "overhead_ns", sum_over(processes, "overhead_ns", false));
    return run;
}

struct report_data *report_finish(struct report *report)
{
    note_folding(report);
    if (!json_array_size(report->processes)) {
        report->begin_ns = report->observed_begin_ns;
        report->end_ns = report->observed_end_ns;
        report->measured_ns = report->end_ns - report->begin_ns;
    }
    json_sort_by(report->threads, "events");
    json_t *document = json_pack(
        "{ss si so so so so so so so so so so so}", "format", REPORT_FORMAT, "version", REPORT_VERSION, "run",
        describe_run(report), "frames", json_of_frames(report), "zones", json_of_zones(report), "kernels",
        json_of_kernels(report), "api", json_of_api(report), "memcpy_sites", json_of_sites(report, true), "call_sites",
        json_of_sites(report, false), "devices", json_copy(report->devices), "threads", json_copy(report->threads),
        "processes", json_copy(report->processes), "stood", json_copy(report->last_seen));
    json_object_set_new(memory_checked(document), "observed", json_copy(report->observed));
    analyses_describe(report, document);
    json_object_set_new(json_object_get(document, "run"), "notes", json_copy(report->notes));
    struct report_data *data = report_data_read(document);
    json_decref(document);
    return data;
}
