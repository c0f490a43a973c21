/* Puts the report's parts together. */
#include "sinks/report/analysis.h"

#include "core/read/describe.h"
#include "core/settings.h"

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
    const struct site_sums *site;
    map_each (site, &tables->sites)
        folds |= site_key_of(site).site == NAME_FOLDED;
    if (folds)
        report_note(report, text_format("Kernels, CUDA calls or sites past %d distinct ones are folded into "
                                        "\"(other)\".",
                                        ROWS_MAX));
}

/* What the run does not add up is that of the first process that says. */
static void add_to_run(struct report_run *run, const struct report_identity *process)
{
    run->metadata = strcmp(run->metadata, "{}") != 0 ? run->metadata : process->metadata;
    run->command = *run->command || !*process->command ? run->command : process->command;
    run->arguments = *run->arguments ? run->arguments : process->arguments;
    run->host = *run->host || !*process->host ? run->host : process->host;
    run->hardware.cpu = *run->hardware.cpu || !*process->cpu ? run->hardware.cpu : process->cpu;
    run->rank = isnan(run->rank) ? process->rank : run->rank;
    run->gpu = gpu_status_with(run->gpu, process->gpu);
    row_add_up(report_events_type(), &run->events, &process->events);
}

static void finish_run(struct report *report)
{
    struct report_data *data = report->data;
    struct report_run *run = &data->run;
    bool has_processes = data->processes.count || data->observed.count;
    run->exists = run->hardware.exists = true;
    run->command = run->host = "";
    run->gpu = GPU_NOT_USED;
    row_zero_sums(report_events_type(), &run->events);
    list_each (process, &data->processes) {
        add_to_run(run, &process->own);
        run->overhead_ns =
            isnan(process->overhead_ns) ? run->overhead_ns : amount(run->overhead_ns) + process->overhead_ns;
        run->gpu_gap = run->gpu_gap == no_text ? process->gpu_gap : run->gpu_gap;
    }
    for (size_t index = 0; !data->processes.count && index < data->observed.count; index++)
        add_to_run(run, data->observed.items[index]);
    json_t *metadata = json_loads(run->metadata, 0, NULL);
    run->description = arena_text(data->arena, json_string_value(json_object_get(metadata, "description")) ?: "");
    json_decref(metadata);
    run->arguments = *run->arguments ? run->arguments : "safe";
    run->begin_ns = has_processes ? report->begin_ns : -1;
    run->duration_ns = measured(has_processes, (double)(report->end_ns - report->begin_ns));
    run->frames_total = report->frame_source ? (double)report->frame_sums.total : has_processes;
    run->warmup_frames = (double)report->frame_sums.warmup;
    if (report->unmatched_frame && !report->frame_source && !data->processes.count)
        report_note(report, text_format("ZPROF_FRAME makes no frames: no sampled function is named \"%s\".",
                                        report->unmatched_frame));
    if (run->gpu_gap != no_text)
        report_note(report, text_format("GPU work is missing, so the GPU seems idler than it was: %s.", run->gpu_gap));
}

static void suggest_auto_zones(const struct report *report)
{
    bool torch = report->unused_auto & AUTO_TORCH, mpi = report->unused_auto & AUTO_MPI;
    if (torch || mpi)
        list_add(report->arena, &report->data->suggestions,
                 !mpi     ? "PyTorch was loaded: to see its operators as zones, use zprof run --auto torch"
                 : !torch ? "MPI was loaded: to see its calls as zones, use zprof run --auto mpi"
                          : "PyTorch and MPI were loaded: to see zones of both, use zprof run --auto torch,mpi");
}

struct report_data *report_finish(struct report *report)
{
    struct report_data *data = report->data;
    note_folding(report);
    if (!data->processes.count) {
        report->begin_ns = report->observed_begin_ns;
        report->end_ns = report->observed_end_ns;
        report->measured_ns = report->end_ns - report->begin_ns;
    }
    list_sort(&data->threads, events);
    finish_run(report);
    suggest_auto_zones(report);
    report_finish_rows(report);
    analyses_describe(report);
    report->data = NULL;
    return data;
}
