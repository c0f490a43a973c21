/* The report as a sink: sets up a tally for each process, and hands its events on. */
#include "sinks/report/analysis.h"

#include "core/log.h"
#include "core/settings.h"
#include "core/text.h"

static void take_recorded_settings(struct tally *tally)
{
    struct dictionary *dictionary = tally->process->dictionary;
    const char *warmup = dictionary_fact(dictionary, FACT_SETTING, SETTING_WARMUP);
    int64_t frames;
    tally->root = dictionary_fact(dictionary, FACT_SETTING, SETTING_ROOT);
    tally->frame = dictionary_fact(dictionary, FACT_SETTING, SETTING_FRAME);
    tally->warmup = warmup && setting_parse(SETTING_WARMUP, warmup, &frames) ? frames : 0;
}

static void tally_free(struct tally *tally)
{
    analyses_unfollow(tally);
    free(tally->report_zones);
    row_names_free(&tally->row_names);
    credits_free(&tally->credits);
    map_free(&tally->warmup_inside);
    array_free(&tally->roles);
    totals_free(&tally->totals);
    map_free(&tally->cut.numbers);
    array_free(&tally->idle_zones);
    map_free(&tally->devices);
    map_free(&tally->device_zones);
    map_free(&tally->memory_zones);
    map_free(&tally->half_copies);
    array_each (thread, &tally->threads)
        free(thread->name);
    array_free(&tally->threads);
    json_decref(tally->open_spans);
    json_decref(tally->open_ranges);
}

static void take_options(struct tally *tally, const struct report_options *options)
{
    bool overrides = options->root || options->frame || options->warmup >= 0;
    if (overrides && tally->process->retired_until_ns) {
        log_warn("part of the run is already folded into statistics, so it keeps its own root, frame and warm-up");
        return;
    }
    if (options->root) {
        tally->root = *options->root ? options->root : NULL;
        tally->frame = NULL; /* which would otherwise go on making the frames */
    }
    if (options->frame)
        tally->frame = *options->frame ? options->frame : NULL;
    if (options->warmup >= 0)
        tally->warmup = options->warmup;
}

static void take_part(struct tally *tally, const struct report_options *options)
{
    const struct process *process = tally->process;
    int64_t from_ns = process->run_begin_ns + MIN(options->from_ns, TIME_LIMIT_NS);
    if ((options->from_ns || options->until_ns) && from_ns < process->retired_until_ns)
        log_warn("the first %.3f s are already folded into statistics, which count whole",
                 (double)(process->retired_until_ns - process->run_begin_ns) / NS_PER_SECOND);
    if (options->from_ns && from_ns >= process->retired_until_ns)
        tally->reset_ns = tally->from_ns = from_ns;
    if (options->until_ns)
        tally->until_ns = process->run_begin_ns + MIN(options->until_ns, TIME_LIMIT_NS);
}

/* After the checkpoint, if there is one, since what was decided before it must stand. */
static void look_ahead(struct tally *tally)
{
    if (tally->process->is_only_observed)
        return;
    frames_adopt_optimizer(tally);
    row_names_decide(&tally->row_names, tally->recording, tally->frame ? tally->frame : tally->root);
}

static void process_begin(struct sink *sink, const struct process *process)
{
    struct tally *tally = tally_of(sink);
    tally_free(tally);
    *tally = (struct tally){tally->sink,
                            tally->report,
                            .process = process,
                            .recording = tally->recording,
                            .until_ns = INT64_MAX,
                            .open_spans = json_array(),
                            .open_ranges = json_array()};
    totals_init(&tally->totals);
    take_recorded_settings(tally);
    take_options(tally, &tally->report->options);
    take_part(tally, &tally->report->options);
    if (!process->retired_until_ns)
        look_ahead(tally);
    analyses_follow(tally);
}

static void process_end(struct sink *sink, const struct process *process)
{
    struct tally *tally = tally_of(sink);
    frames_finish(tally);
    processes_add(tally);
    tell_followers(&tally->followers, process_end, process);
}

static void mark(struct sink *sink, const struct thread_view *thread, int64_t ns, struct label label,
                 struct payload payload, const struct arguments *arguments)
{
    if (role_of(tally_of(sink), label.text) & ROLE_FRAME)
        frames_start_next(tally_of(sink), ns);
    tell_followers(&tally_of(sink)->followers, mark, thread, ns, label, payload, arguments);
}

static void counter(struct sink *sink, const struct thread_view *thread, int64_t ns, struct label label, double value)
{
    tell_followers(&tally_of(sink)->followers, counter, thread, ns, label, value);
}

static void observation(struct sink *sink, const struct observation *observed)
{
    tell_followers(&tally_of(sink)->followers, observation, observed);
}

static void gpu_work(struct sink *sink, const struct gpu_event *event)
{
    cuda_gpu_work(sink, event);
    tell_followers(&tally_of(sink)->followers, gpu_work, event);
}

static void gpu_memory(struct sink *sink, const struct memory_event *event)
{
    devices_note_memory(sink, event);
    tell_followers(&tally_of(sink)->followers, gpu_memory, event);
}

static void thread_begin(struct sink *sink, const struct thread_view *thread)
{
    tell_followers(&tally_of(sink)->followers, thread_begin, thread);
}

static void thread_end(struct sink *sink, const struct thread_view *thread)
{
    processes_thread_end(sink, thread);
    tell_followers(&tally_of(sink)->followers, thread_end, thread);
}

static void reset(struct sink *sink, int64_t ns)
{
    struct tally *tally = tally_of(sink);
    if (ns >= tally->until_ns)
        return;
    tally->reset_ns = MAX(ns, tally->from_ns);
    totals_clear(&tally->totals);
    frames_reset(tally);
    idleness_restart(tally, ns);
    devices_reset(tally);
    tell_followers(&tally->followers, reset, ns);
}

static void archive(struct sink *sink, struct archive *archive)
{
    struct tally *tally = tally_of(sink);
    sections_archive(tally, archive);
    if (archive->loading && archive->failed)
        process_begin(sink, tally->process);
    else
        analyses_archive(tally, archive);
    if (archive->loading && tally->process->retired_until_ns)
        look_ahead(tally);
    if (archive->loading && tally->from_ns)
        reset(sink, tally->process->retired_until_ns);
}

static void close_tally(struct sink *sink)
{
    tally_free(tally_of(sink));
    free(sink);
}

static struct sink *open_tally(struct sink *sink, const struct process *process, struct recording *recording)
{
    (void)process;
    struct tally *tally = memory_new(sizeof *tally);
    tally->report = (struct report *)sink;
    tally->recording = recording;
    tally->sink = (struct sink){
        .close = close_tally,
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
    return &tally->sink;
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
    *report = (struct report){
        .sink = {.open = open_tally},
        .options = copy_options(options),
        .names = json_pack("[n]"),
        .name_ids = json_object(),
        .zone_items = json_array(),
        .observed = json_array(),
        .processes = json_array(),
        .threads = json_array(),
        .devices = json_array(),
        .stood = json_array(),
        .notes = json_array(),
    };
    totals_init(&report->totals);
    analyses_begin(report);
    return report;
}

struct sink *report_sink(struct report *report)
{
    return &report->sink;
}

void report_free(struct report *report)
{
    if (!report)
        return;
    analyses_free(report);
    totals_free(&report->totals);
    json_t *held[] = {report->names,   report->name_ids, report->zone_items, report->observed, report->processes,
                      report->threads, report->devices,  report->stood,      report->notes,    report->frame_name};
    for (size_t index = 0; index < COUNT_OF(held); index++)
        json_decref(held[index]);
    for (size_t index = 0; index < report->options.what_if_count; index++)
        free((char *)report->options.what_if[index].name);
    free((void *)report->options.what_if);
    free((char *)report->options.root);
    free((char *)report->options.frame);
    free(report);
}
