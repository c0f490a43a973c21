/* Says when part of a process's GPU work is missing because another profiler had CUPTI's records. */
#include "sinks/report/analysis.h"
#include "sinks/report/fields.h"

static void process_end(struct sink *sink, const struct process *process)
{
    const json_t *processes = ((struct follower *)sink)->stats->report->processes;
    json_object_set_new(json_array_get(processes, json_array_size(processes) - 1), "gpu_gap",
                        json_pack("s?", dictionary_fact(process->dictionary, FACT_RUN, RUN_GPU_GAP)));
}

static struct follower *follow(const struct process_stats *stats)
{
    if (stats->process->is_only_observed)
        return NULL;
    struct follower *follower = memory_new(sizeof *follower);
    follower->sink.process_end = process_end;
    return follower;
}

static void describe(void *state, struct report *report, json_t *document)
{
    (void)state;
    const char *gap = NULL;
    field_each (process, document, "processes")
        gap = gap ? gap : json_string_value(json_object_get(process, "gpu_gap"));
    json_object_set_new(json_object_get(document, "run"), "gpu_gap", json_pack("s?", gap));
    if (gap)
        report_note(report, text_format("GPU work is missing, so the GPU seems idler than it was: %s.", gap));
}

REPORT_ANALYSIS(.stage = 3, .follow = follow, .describe = describe);
