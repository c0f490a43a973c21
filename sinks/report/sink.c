/* The report as a sink: follows zones and ranges, and hands the rest on. */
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

static void process_begin(struct sink *sink, const struct process *process)
{
    struct tally *tally = tally_of(sink);
    tally_free(tally);
    *tally = (struct tally){tally->sink, tally->report, .process = process, .open_spans = json_array(),
                            .open_ranges = json_array()};
    totals_init(&tally->totals);
    take_recorded_settings(tally);
    take_options(tally, &tally->report->options);
    analyses_follow(tally);
}

static void process_end(struct sink *sink, const struct process *process)
{
    struct tally *tally = tally_of(sink);
    frames_finish(tally);
    processes_add(tally);
    tell_followers(&tally->followers, process_end, process);
}

static inline unsigned role_of(struct tally *tally, name_id name)
{
    return tally->root || tally->frame ? frames_role_of(tally, name) : 0;
}

static void begin_root(struct tally *tally, struct span *root)
{
    struct span_notes *notes = notes_of(root);
    if (notes->flags & NOTE_IN_ROOT) {
        notes->flags |= NOTE_TRANSPARENT;
        return;
    }
    notes->flags |= NOTE_IN_ROOT;
    if (!tally->frame) {
        notes->flags |= NOTE_IS_ROOT;
        notes_set_frame(tally, notes, frames_begin_root(tally, root));
    }
}

HOT_INLINE void begin_span(struct tally *tally, const struct thread_view *thread, struct span *span,
                           struct span *parent)
{
    struct span_notes *notes = notes_of(span);
    unsigned role = role_of(tally, span->label.text);
    if (span->kind == SPAN_CALL && span->call.kernel && !(span->call.flags & CALL_IS_CAPTURED) &&
        role_of(tally, span->call.kernel) & ROLE_FRAME_KERNEL)
        role |= ROLE_FRAME;
    if (unlikely(role & ROLE_FRAME) && !(span->flags & SPAN_CLIPPED)) {
        frames_start_next(tally, span->begin_ns);
        notes->flags = NOTE_STARTS_FRAME;
    }

    /* A range may outlast the zone where it began, so it is no part of it. */
    const struct span_notes *around = parent && span->kind != SPAN_RANGE ? notes_of(parent) : NULL;
    if (around) {
        notes->zone = zone_of(tally, around);
        notes->flags |= around->flags & NOTE_IN_ROOT;
    }
    bool inherits_frame = around && around->flags & NOTE_IN_ROOT && !tally->frame;
    notes_set_frame(tally, notes, inherits_frame ? around->frame : tally->frames.current);
    if (span->kind == SPAN_CALL) {
        cuda_call_begin(tally, thread, span);
        return;
    }

    if (unlikely(span->flags & SPAN_ROOT || role & ROLE_ROOT))
        begin_root(tally, span);
    if (unlikely(notes->flags & NOTE_TRANSPARENT))
        return;
    uint32_t outer = notes->zone;
    notes->zone = table_row(&tally->totals.zones, outer, span->label.text);
    if (unlikely(notes->zone == outer)) /* inside a folded row */
        notes->flags |= NOTE_TRANSPARENT;
    if (unlikely(thread->tid == tally->idleness.tid) && span->kind == SPAN_ZONE)
        idleness_move(tally, notes->zone, span->begin_ns);
}

/* Zones of different NVTX domains may cross, so only the time that no earlier one covered is added. */
static inline void cover(struct span_notes *outer, int64_t begin_ns, int64_t end_ns)
{
    outer->inner_ns += MAX(end_ns - MAX(begin_ns, outer->inner_end_ns), 0);
    outer->inner_end_ns = end_ns;
}

HOT_INLINE void end_span(struct tally *tally, const struct thread_view *thread, struct span *span, struct span *parent)
{
    struct span_notes *notes = notes_of(span);
    if (unlikely(span->flags & SPAN_OPEN_AT_END))
        processes_note_open_span(tally, span);
    if (span->kind == SPAN_CALL) {
        cuda_call_end(tally, span, parent);
        return;
    }

    if (unlikely(span->flags & SPAN_CROSSED) && span[1].kind == SPAN_ZONE && !(span[1].flags & SPAN_LOST))
        cover(notes, span[1].begin_ns, span->end_ns);
    struct span_notes *outer = parent && parent->kind == SPAN_ZONE ? notes_of(parent) : NULL;
    if (unlikely(notes->flags & NOTE_TRANSPARENT)) {
        if (outer)
            outer->inner_ns += notes->inner_ns;
        return;
    }
    if (outer)
        cover(outer, span->begin_ns, span->end_ns);

    struct row *row = &tally->totals.zones.rows.items[zone_of(tally, notes)];
    if (thread && unlikely(thread->tid == tally->idleness.tid) && !(span->flags & SPAN_CROSSED))
        idleness_move(tally, parent ? zone_of(tally, notes_of(parent)) : WHOLE_RUN, span->end_ns);
    if (likely(!is_left_out(tally, notes, span->begin_ns))) {
        row->sums.ranges += span->kind == SPAN_RANGE;
        if (tally_add_span(tally, row, span))
            tally_add(tally, row, METRIC_SELF_NS, notes->frame,
                      MAX(span->end_ns - span->begin_ns - notes->inner_ns, 0));
    }
}

static void span_begin(struct sink *sink, const struct thread_view *thread, struct span *span, struct span *parent)
{
    struct tally *tally = tally_of(sink);
    begin_span(tally, thread, span, parent);
    tell_followers(&tally->span_followers, span_begin, thread, span, parent);
}

static void span_end(struct sink *sink, const struct thread_view *thread, struct span *span, struct span *parent)
{
    struct tally *tally = tally_of(sink);
    end_span(tally, thread, span, parent);
    tell_followers(&tally->span_followers, span_end, thread, span, parent);
    if (unlikely(notes_of(span)->flags & NOTE_IS_ROOT))
        frames_end_root(tally, span);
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
    tally->reset_ns = ns;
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
}

static void close_tally(struct sink *sink)
{
    tally_free(tally_of(sink));
    free(sink);
}

static struct sink *open_tally(struct sink *sink, const struct process *process, struct recording *recording)
{
    (void)process;
    (void)recording;
    struct tally *tally = memory_new(sizeof *tally);
    tally->report = (struct report *)sink;
    tally->sink = (struct sink){
        .close = close_tally,
        .process_begin = process_begin,
        .thread_begin = thread_begin,
        .span_begin = span_begin,
        .span_end = span_end,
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
