/* The report as a sink: sets up the statistics of each process, and hands its events on. */
#include "sinks/report/analysis.h"

#include "core/log.h"
#include "core/read/timeline.h"
#include "core/settings.h"
#include "core/text.h"

static void take_recorded_settings(struct process_stats *stats)
{
    struct dictionary *dictionary = stats->process->dictionary;
    const char *warmup = dictionary_fact(dictionary, FACT_SETTING, SETTING_WARMUP);
    int64_t frames;
    stats->root = dictionary_fact(dictionary, FACT_SETTING, SETTING_ROOT);
    stats->frame = dictionary_fact(dictionary, FACT_SETTING, SETTING_FRAME);
    stats->warmup = warmup && setting_parse(SETTING_WARMUP, warmup, &frames) ? frames : 0;
}

static void stats_free(struct process_stats *stats)
{
    analyses_unfollow(stats);
    free(stats->report_zones);
    row_names_free(&stats->row_names);
    cycle_free(&stats->sampled.cycle);
    extra_zones_free(&stats->extra_zones);
    graph_nodes_free(&stats->graphs);
    kernel_labels_free(&stats->kernel_labels);
    map_free(&stats->warmup_inside);
    array_free(&stats->roles);
    row_tables_free(&stats->tables);
    map_free(&stats->cut.numbers);
    array_free(&stats->idle_zones);
    map_free(&stats->devices);
    map_free(&stats->device_zones);
    map_free(&stats->memory_zones);
    map_free(&stats->half_copies);
    array_each (thread, &stats->threads)
        free(thread->name);
    array_free(&stats->threads);
}

static void refuse_retired(struct process_stats *stats, const char *flags)
{
    const struct process *process = stats->process;
    if (!stats->report->has_refused)
        log_warn("the first %.3f s of the run are already folded into statistics, which %s cannot change",
                 (double)(process->retired_until_ns - process->run_begin_ns) / NS_PER_SECOND, flags);
    stats->report->has_refused = true;
}

static bool overrides(const char *option, const char *recorded)
{
    return option && strcmp(option, recorded ? recorded : "") != 0;
}

static void take_options(struct process_stats *stats, const struct report_options *options)
{
    if (stats->process->retired_until_ns) {
        bool differs = overrides(options->root, stats->root) || overrides(options->frame, stats->frame) ||
                       (options->root && !options->frame && stats->frame) ||
                       (options->warmup >= 0 && (uint64_t)options->warmup != stats->warmup);
        if (differs)
            refuse_retired(stats, "--root, --frame and --warmup");
        return;
    }
    if (options->root) {
        stats->root = *options->root ? options->root : NULL;
        stats->frame = NULL; /* which would otherwise go on making the frames */
    }
    if (options->frame)
        stats->frame = *options->frame ? options->frame : NULL;
    if (options->warmup >= 0)
        stats->warmup = options->warmup;
}

static void take_part(struct process_stats *stats, const struct report_options *options)
{
    const struct process *process = stats->process;
    int64_t from_ns = process->run_begin_ns + MIN(options->from_ns, TIME_LIMIT_NS);
    if (options->from_ns && from_ns >= process->retired_until_ns)
        stats->reset_ns = stats->from_ns = from_ns;
    if (options->until_ns)
        stats->until_ns = process->run_begin_ns + MIN(options->until_ns, TIME_LIMIT_NS);
    if ((options->from_ns && from_ns < process->retired_until_ns) || stats->until_ns < process->retired_until_ns)
        refuse_retired(stats, "--from and --to");
}

/* After the checkpoint, if there is one, since what was decided before it must stand. */
static void look_ahead(struct process_stats *stats)
{
    if (!stats->process->is_only_observed) {
        optimizer_frames_adopt(stats);
        row_names_decide(&stats->row_names, stats->recording, stats->frame ? stats->frame : stats->root);
    }
    sampled_frames_adopt(stats);
}

static void process_begin(struct sink *sink, const struct process *process)
{
    struct process_stats *stats = stats_of(sink);
    stats_free(stats);
    *stats = (struct process_stats){stats->sink, stats->report, .process = process, .recording = stats->recording,
                                    .until_ns = INT64_MAX};
    row_tables_init(&stats->tables);
    take_recorded_settings(stats);
    take_options(stats, &stats->report->options);
    take_part(stats, &stats->report->options);
    if (!process->retired_until_ns)
        look_ahead(stats);
    analyses_follow(stats);
}

static void process_end(struct sink *sink, const struct process *process)
{
    struct process_stats *stats = stats_of(sink);
    frames_finish(stats);
    processes_add(stats);
    tell_followers(&stats->followers, process_end, process);
}

static void mark(struct sink *sink, const struct thread_view *thread, int64_t ns, struct label label,
                 struct payload payload, const struct arguments *arguments)
{
    if (role_of(stats_of(sink), label.text) & ROLE_FRAME)
        frames_start_next(stats_of(sink), ns);
    if (arguments)
        graph_nodes_note_mark(stats_of(sink), thread, arguments);
    tell_followers(&stats_of(sink)->followers, mark, thread, ns, label, payload, arguments);
}

static void counter(struct sink *sink, const struct thread_view *thread, int64_t ns, struct label label, double value)
{
    tell_followers(&stats_of(sink)->followers, counter, thread, ns, label, value);
}

static void observation(struct sink *sink, const struct observation *observed)
{
    struct process_stats *stats = stats_of(sink);
    if (stats->sampled.cycle.steps)
        sampled_frames_before(stats, observed);
    tell_followers(&stats->followers, observation, observed);
    if (stats->sampled.cycle.steps)
        sampled_frames_after(stats);
}

static void gpu_work(struct sink *sink, const struct gpu_event *event)
{
    cuda_gpu_work(sink, event);
    tell_followers(&stats_of(sink)->followers, gpu_work, event);
}

static void gpu_memory(struct sink *sink, const struct memory_event *event)
{
    devices_note_memory(sink, event);
    tell_followers(&stats_of(sink)->followers, gpu_memory, event);
}

static void thread_begin(struct sink *sink, const struct thread_view *thread)
{
    tell_followers(&stats_of(sink)->followers, thread_begin, thread);
}

static void thread_end(struct sink *sink, const struct thread_view *thread)
{
    processes_thread_end(sink, thread);
    tell_followers(&stats_of(sink)->followers, thread_end, thread);
}

static void reset(struct sink *sink, int64_t ns)
{
    struct process_stats *stats = stats_of(sink);
    if (ns >= stats->until_ns)
        return;
    stats->reset_ns = MAX(ns, stats->from_ns);
    row_tables_clear(&stats->tables);
    frames_reset(stats);
    idleness_restart(stats, ns);
    devices_reset(stats);
    analyses_reset(stats, ns);
}

static void archive(struct sink *sink, struct archive *archive)
{
    struct process_stats *stats = stats_of(sink);
    sections_archive(stats, archive);
    if (archive->loading && archive->failed)
        process_begin(sink, stats->process);
    else
        analyses_archive(stats, archive);
    if (archive->loading && stats->process->retired_until_ns)
        look_ahead(stats);
    if (archive->loading && stats->from_ns)
        reset(sink, stats->process->retired_until_ns);
}

static void close_stats(struct sink *sink)
{
    stats_free(stats_of(sink));
    free(sink);
}

static struct sink *open_stats(struct sink *sink, const struct process *process, struct recording *recording)
{
    (void)process;
    struct process_stats *stats = memory_new(sizeof *stats);
    stats->report = (struct report *)sink;
    stats->recording = recording;
    stats->sink = (struct sink){
        .close = close_stats,
        .process_begin = process_begin,
        .thread_begin = thread_begin,
        .span_begin = zones_span_begin,
        .span_end = zones_span_end,
        .mark = mark,
        .counter = counter,
        .gpu_work = gpu_work,
        .gpu_memory = gpu_memory,
        .observation = observation,
        .reset = reset,
        .thread_end = thread_end,
        .process_end = process_end,
        .archive = archive,
    };
    return &stats->sink;
}

static struct report_options copy_options(const struct report_options *options)
{
    struct report_options copy = options ? *options : (struct report_options){.warmup = -1};
    copy.root = copy.root ? text_copy_valid(copy.root) : NULL;
    copy.frame = copy.frame ? text_copy_valid(copy.frame) : NULL;
    struct what_if *changes = memory_new(copy.what_if_count * sizeof *changes);
    for (size_t index = 0; index < copy.what_if_count; index++)
        changes[index] = (struct what_if){text_copy_valid(copy.what_if[index].name), copy.what_if[index].factor};
    copy.what_if = changes;
    return copy;
}

struct report *report_new(const struct report_options *options)
{
    struct report *report = memory_new(sizeof *report);
    struct report_data *data = report_data_new();
    *report = (struct report){.sink = {.survey = sampled_frames_survey, .open = open_stats},
                              .options = copy_options(options),
                              .data = data,
                              .arena = data->arena};
    *array_push(&report->names) = (struct report_name){.text = no_text};
    row_tables_init(&report->tables);
    analyses_begin(report);
    return report;
}

struct sink *report_sink(struct report *report)
{
    return &report->sink;
}

bool report_has_refused(const struct report *report)
{
    return report->has_refused;
}

void report_free(struct report *report)
{
    if (!report)
        return;
    analyses_free(report);
    sampled_frames_forget(report);
    row_tables_free(&report->tables);
    report_data_free(report->data);
    array_free(&report->names);
    map_free(&report->described_sites);
    map_free(&report->name_ids);
    array_free(&report->zone_paths);
    array_free(&report->zone_rows);
    for (size_t index = 0; index < report->options.what_if_count; index++)
        free((char *)report->options.what_if[index].name);
    free((void *)report->options.what_if);
    free((char *)report->options.root);
    free((char *)report->options.frame);
    free(report);
}

int64_t report_retire(struct recording *recording, uint32_t first_wanted)
{
    struct report *report = report_new(NULL);
    int64_t first_needed = timeline_retire(recording, report_sink(report), first_wanted);
    report_free(report);
    return first_needed;
}
