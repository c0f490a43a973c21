/* The report as a sink: follows zones and ranges, and hands the rest on. */
#include "sinks/report/tally.h"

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
    *tally = (struct tally){0};
}

static void process_begin(struct sink *sink, const struct process *process)
{
    struct report *report = (struct report *)sink;
    struct tally *tally = &report->tally;
    tally_free(tally);
    *tally = (struct tally){.process = process, .open_spans = json_array(), .open_ranges = json_array()};
    totals_init(&tally->totals);
    take_recorded_settings(tally);

    bool overrides = report->root_option || report->frame_option || report->warmup_option >= 0;
    if (overrides && process->retired_until_ns) {
        log_warn("part of the run is already folded into statistics, so it keeps its own root, frame and warm-up");
        return;
    }
    if (report->root_option) {
        tally->root = *report->root_option ? report->root_option : NULL;
        tally->frame = NULL; /* which would otherwise go on making the frames */
    }
    if (report->frame_option)
        tally->frame = *report->frame_option ? report->frame_option : NULL;
    if (report->warmup_option >= 0)
        tally->warmup = report->warmup_option;
}

static void process_end(struct sink *sink, const struct process *process)
{
    (void)process;
    frames_finish(tally_of(sink));
    processes_add((struct report *)sink);
    tally_free(tally_of(sink));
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

static void span_begin(struct sink *sink, const struct thread_view *thread, struct span *span, struct span *parent)
{
    struct tally *tally = tally_of(sink);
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

static void span_end(struct sink *sink, const struct thread_view *thread, struct span *span, struct span *parent)
{
    struct tally *tally = tally_of(sink);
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
    if (unlikely(notes->flags & NOTE_IS_ROOT))
        frames_end_root(tally, span);
}

static void mark(struct sink *sink, const struct thread_view *thread, int64_t ns, struct label label,
                 struct payload payload)
{
    (void)thread;
    (void)payload;
    if (role_of(tally_of(sink), label.text) & ROLE_FRAME)
        frames_start_next(tally_of(sink), ns);
}

static void reset(struct sink *sink, int64_t ns)
{
    struct tally *tally = tally_of(sink);
    tally->reset_ns = ns;
    totals_clear(&tally->totals);
    frames_reset(tally);
    idleness_restart(tally, ns);
    devices_reset(tally);
}

static void archive_threads(struct tally *tally, struct archive *archive)
{
    size_t count = archive_count(archive, tally->threads.count);
    for (size_t index = 0; index < count && !archive->failed; index++) {
        struct thread_row *thread = array_at(&tally->threads, index);
        archive_text(archive, &thread->name);
        archive_value(archive, thread->tid);
        archive_value(archive, thread->events);
        archive_value(archive, thread->health);
    }
    archive_value(archive, tally->unlisted_threads);
    archive_value(archive, tally->wait_ticks);
}

static void archive(struct sink *sink, struct archive *archive)
{
    struct tally *tally = tally_of(sink);
    totals_archive(&tally->totals, archive);
    archive_time(archive, &tally->reset_ns);
    archive_value(archive, tally->frames);
    archive_value(archive, tally->cut.up_to);
    archive_map(archive, &tally->cut.numbers, 0);
    archive_value(archive, tally->idleness);
    archive_array(archive, &tally->idle_zones);
    cuda_archive(tally, archive);
    devices_archive(tally, archive);
    archive_threads(tally, archive);

    size_t zone_count = tally->totals.zones.rows.count;
    archive->failed |= tally->frames.open_root_count > OPEN_ROOTS_MAX || tally->idleness.zone >= zone_count;
    array_each (zone, &tally->idle_zones)
        archive->failed |= *zone >= zone_count;
    if (archive->loading && archive->failed)
        process_begin(sink, tally->process);
}

struct report *report_new(const struct report_options *options)
{
    struct report *report = memory_new(sizeof *report);
    *report = (struct report){
        .sink = {.process_begin = process_begin,
                 .span_begin = span_begin,
                 .span_end = span_end,
                 .mark = mark,
                 .gpu_work = cuda_gpu_work,
                 .gpu_memory = devices_note_memory,
                 .reset = reset,
                 .thread_end = processes_thread_end,
                 .process_end = process_end,
                 .archive = archive},
        .root_option = options && options->root ? text_copy_valid(options->root) : NULL,
        .frame_option = options && options->frame ? text_copy_valid(options->frame) : NULL,
        .warmup_option = options ? options->warmup : -1,
        .names = json_pack("[n]"),
        .name_ids = json_object(),
        .processes = json_array(),
        .threads = json_array(),
        .devices = json_array(),
        .stood = json_array(),
        .notes = json_array(),
    };
    totals_init(&report->totals);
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
    tally_free(&report->tally);
    totals_free(&report->totals);
    json_t *held[] = {report->names,   report->name_ids, report->processes, report->threads,
                      report->devices, report->stood,    report->notes,     report->frame_name};
    for (size_t index = 0; index < COUNT_OF(held); index++)
        json_decref(held[index]);
    free(report->root_option);
    free(report->frame_option);
    free(report);
}
