/* A trace as a whole: its file, its processes and the totals. */
#include "sinks/trace.h"

#include "core/auto.h"
#include "core/files.h"
#include "core/read/describe.h"
#include "core/settings.h"
#include "sinks/trace/gpu_tracks.h"
#include "sinks/trace/host_tracks.h"
#include "sinks/trace/observations.h"
#include "sinks/trace/sample_tracks.h"

#include <math.h>

/* Above any real pid or tid, and still shown well by viewers. */
#define FIRST_SYNTHETIC_ID 5000000

static void write_header(struct trace *trace, const struct process *first)
{
    json_t *header = json_pack("{si s{si} sI}", "schemaVersion", 1, "distributedInfo", "rank", MAX(first->rank, 0),
                               "baseTimeNanoseconds", (json_int_t)trace->options.base_ns);
    trace->encoder->begin(trace->encoder, memory_checked(header));
    json_decref(header);
}

static void process_begin(struct sink *sink, const struct process *process)
{
    struct trace *trace = (struct trace *)sink;
    if (!trace->used_pids.count)
        write_header(trace, process);
    trace->process = process;
    trace->reset_ns = 0;
    /* Hosts, containers and exec all repeat pids. */
    bool is_usable = process->pid && process->pid < FIRST_SYNTHETIC_ID && !map_find(&trace->used_pids, process->pid);
    trace->pid = is_usable ? process->pid : trace->next_synthetic_id++;
    (void)map_add(&trace->used_pids, trace->pid, 0);

    char *name = process->rank < 0 ? text_copy(process->program)
                                   : text_format("%s (rank %d, %s)", process->program, process->rank, process->host);
    trace->encoder->name_process(trace->encoder, trace->pid, name, trace->next_order++);
    free(name);
}

static void reset(struct sink *sink, int64_t ns)
{
    ((struct trace *)sink)->reset_ns = ns;
}

static void observation(struct sink *sink, const struct observation *observation)
{
    gpu_tracks_observe((struct trace *)sink, observation);
    sample_tracks_observe((struct trace *)sink, observation);
    observations_add((struct trace *)sink, observation);
}

/* Adds what the command needs to make the same report from the trace as from the recording. */
static json_t *describe_traced_process(const struct trace *trace, const struct process *process)
{
    static const enum setting report_settings[] = {SETTING_ROOT, SETTING_FRAME, SETTING_WARMUP, SETTING_AUTO,
                                                   SETTING_COUNTERS};
    json_t *description = describe_process(process), *settings = json_object(), *gpu_tracks = json_array();
    for (size_t index = 0; index < COUNT_OF(report_settings); index++) {
        const char *text = dictionary_fact(process->dictionary, FACT_SETTING, report_settings[index]);
        if (text)
            json_object_set_new(settings, setting_definitions[report_settings[index]].key, json_string(text));
    }
    const uint32_t *gpu_pid;
    map_each (gpu_pid, &trace->gpu_pids) {
        uint64_t device = map_key_of(gpu_pid);
        json_array_append_new(gpu_tracks,
                              json_pack("{so so ss*}", "device", json_count(device), "trace_pid", json_count(*gpu_pid),
                                        "name", dictionary_fact(process->dictionary, FACT_DEVICE_NAME, device)));
    }
    const struct trace_options *options = &trace->options;
    int64_t begin_ns = MAX(process->begin_ns - options->base_ns, options->from_ns);
    int64_t end_ns = MAX(MIN(process->end_ns - options->base_ns, options->until_ns), begin_ns);
    json_object_set_new(description, "trace_pid", json_integer(trace->pid));
    json_object_set_new(description, "cpu", json_string(dictionary_fact(process->dictionary, FACT_RUN, RUN_CPU)));
    json_object_set_new(description, "gpu_tracks", gpu_tracks);
    json_object_set_new(description, "settings", settings);
    json_object_set_new(description, "begin_ns", json_integer(begin_ns));
    json_object_set_new(description, "end_ns", json_integer(end_ns));
    json_object_set_new(description, "gpu_gap",
                        json_string(dictionary_fact(process->dictionary, FACT_RUN, RUN_GPU_GAP)));
    json_object_set_new(description, "hardware_counters",
                        json_string(dictionary_fact(process->dictionary, FACT_RUN, RUN_PM_SAMPLING)));
    /* When the window was closed is not known, so a part of the run cannot be given its share. */
    if (process->uncaptured_ns && !options->from_ns && options->until_ns == INT64_MAX)
        json_object_set_new(description, "uncaptured_ns", json_integer(process->uncaptured_ns));
    if (process->companion && process->retired_until_ns > options->base_ns + begin_ns)
        json_object_set_new(description, "retired_until_ns",
                            json_integer(process->retired_until_ns - options->base_ns));
    const char *clock_cost = dictionary_fact(process->dictionary, FACT_RUN, RUN_CLOCK_COST);
    if (clock_cost)
        json_object_set_new(description, "clock_cost_ns",
                            json_real(round(strtod(clock_cost, NULL) * process->ns_per_tick)));
    if (dictionary_fact(process->dictionary, FACT_CATEGORY_NAME, CATEGORY_MPI))
        json_object_set_new(description, "mpi", json_true());
    if (process->observer_died)
        json_object_set_new(description, "sampler_died", json_true());
    if (process->is_only_observed)
        json_object_set_new(description, "only_observed", json_true());
    if (trace->reset_ns && trace_keeps(trace, trace->reset_ns))
        json_object_set_new(description, "reset_ns", json_integer(trace->reset_ns - options->base_ns));
    return description;
}

static void process_end(struct sink *sink, const struct process *process)
{
    struct trace *trace = (struct trace *)sink;
    json_array_append_new(trace->processes, describe_traced_process(trace, process));
    host_tracks_finish(trace);
    sample_tracks_finish(trace);
    observations_finish(trace);
    gpu_tracks_finish(trace);
    trace->encoder->forget_names(trace->encoder);

    trace->summary.retired += process->retired;
    trace->summary.length_ns = MAX(trace->summary.length_ns, process->end_ns - trace->options.base_ns);
    trace->emitted += process->emitted;
    for (int loss = 0; loss < LOSS_KINDS; loss++)
        trace->summary.losses[loss] += process->losses[loss];
}

struct trace *trace_open(const struct trace_options *options, int *error)
{
    struct trace *trace = memory_new(sizeof *trace);
    *error = output_open(&trace->output, options->path);
    if (*error) {
        free(trace);
        return NULL;
    }
    trace->sink = (struct sink){
        .process_begin = process_begin, .observation = observation, .reset = reset, .process_end = process_end};
    host_tracks_connect(&trace->sink);
    gpu_tracks_connect(&trace->sink);
    trace->options = *options;
    if (!options->until_ns)
        trace->options.until_ns = INT64_MAX;
    bool is_perfetto = text_ends_with(options->path, ".pftrace");
    trace->encoder = is_perfetto ? perfetto_encoder_new(&trace->output) : chrome_encoder_new(&trace->output);
    trace->processes = memory_checked(json_array());
    trace->devices = memory_checked(json_array());
    trace->next_synthetic_id = FIRST_SYNTHETIC_ID;
    return trace;
}

struct sink *trace_sink(struct trace *trace)
{
    return &trace->sink;
}

static json_t *describe_run(const struct trace *trace)
{
    json_t *other = json_pack("{so so so}", "emitted", json_count(trace->emitted), "retired",
                              json_count(trace->summary.retired), "gpu_unattributed", json_count(trace->unattributed));
    for (int loss = 0; loss < LOSS_KINDS; loss++)
        json_object_set_new(other, loss_keys[loss], json_count(trace->summary.losses[loss]));
    json_object_set_new(other, "gpu", json_string(describe_gpu_status(trace->processes)));
    json_object_set(other, "metadata", json_object_get(json_array_get(trace->processes, 0), "metadata"));
    json_object_set(other, "processes", trace->processes);
    return other;
}

int trace_close(struct trace *trace, struct trace_summary *summary)
{
    if (!trace->used_pids.count)
        write_header(trace, &(struct process){0});
    json_t *footer = json_pack("{so so ss}", "deviceProperties", trace->devices, "otherData", describe_run(trace),
                               "displayTimeUnit", "ms");
    trace->encoder->end(trace->encoder, memory_checked(footer));
    json_decref(footer);
    json_decref(trace->processes);
    map_free(&trace->used_pids);
    *summary = trace->summary;
    int error = output_close(&trace->output);
    free(trace);
    return error;
}
