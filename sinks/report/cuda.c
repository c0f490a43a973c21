/* Totals CUDA calls and GPU work by name, by zone and by site. */
#include "sinks/report/process_stats.h"

#define HALF_COPIES_MAX 4096

/* A copy whose call does not say what it moves goes to the site that its GPU record shows. Either may come first. */
struct half_copy {
    uint32_t correlation;
    uint32_t has_key;
    struct site_key key;
    uint64_t call_ns;
    uint64_t is_tiny;
};

static void add_to_zones(struct process_stats *stats, const struct span_notes *notes, enum metric metric,
                         uint64_t amount)
{
    struct row *rows = stats->tables.zones.rows.items;
    for (uint32_t zone = zone_of(stats, notes);; zone = rows[zone].parent) {
        stats_add(stats, &rows[zone], metric, notes->frame, amount);
        if (zone == WHOLE_RUN)
            break;
    }
    extra_zones_each (extra, stats, notes) {
        for (uint32_t zone = extra->zone; zone != WHOLE_RUN; zone = rows[zone].parent)
            stats_add(stats, &rows[zone], metric, notes->frame, amount);
    }
}

static struct row *row_named(struct row_table *table, name_id name)
{
    uint32_t index = row_table_find(table, WHOLE_RUN, name);
    return &table->rows.items[index];
}

static struct site_sums *copy_site(struct process_stats *stats, const struct span_notes *notes, uint32_t direction)
{
    struct site_key key = {zone_of(stats, notes), MIN(notes->site, NAME_TABLE_FULL), 0, direction % COPY_DIRECTIONS};
    return row_tables_site(&stats->tables, key);
}

static struct site_sums *call_site(struct process_stats *stats, const struct span_notes *notes)
{
    struct site_key key = {zone_of(stats, notes), MIN(notes->site, NAME_TABLE_FULL),
                           MAX(MIN(notes->name, NAME_TABLE_FULL), 1), 0};
    return row_tables_site(&stats->tables, key);
}

static void count_copy(struct process_stats *stats, const struct span_notes *notes, struct site_sums *site,
                       uint64_t bytes)
{
    int size_class = 0;
    while (size_class + 1 < SIZE_CLASSES && bytes > size_class_limit(size_class))
        size_class++;
    site->calls++;
    site->bytes += bytes;
    site->sizes[size_class]++;
    site->tiny_calls += copy_is_tiny(bytes);
    site->tiny_bytes += copy_is_tiny(bytes) ? bytes : 0;
    site->largest_bytes = MAX(site->largest_bytes, bytes);
    add_to_zones(stats, notes, METRIC_COPY_BYTES, bytes);
}

static void join_half_copy(struct process_stats *stats, struct half_copy half)
{
    struct half_copy *other = map_add(&stats->half_copies, half.correlation % HALF_COPIES_MAX, sizeof half);
    if (other->correlation != half.correlation || other->has_key == half.has_key) {
        *other = half;
        return;
    }
    struct site_sums *site = row_tables_site(&stats->tables, half.has_key ? half.key : other->key);
    site->call_ns += half.call_ns + other->call_ns;
    site->tiny_call_ns += half.is_tiny || other->is_tiny ? half.call_ns + other->call_ns : 0;
    *other = (struct half_copy){0};
}

void cuda_call_begin(struct process_stats *stats, const struct thread_view *thread, struct span *span)
{
    const struct cuda_call *call = &span->call;
    struct span_notes *notes = notes_of(span);
    notes->name = span->label.text;
    notes->site = call->site;
    notes->direction = call->direction;
    bool says_all = call->flags & CALL_HAS_BYTES && call->direction != COPY_UNKNOWN;
    if (call->kind == CALL_COPY && (says_all || !call_starts_gpu_work(call)))
        notes->flags |= NOTE_COPY_IS_KNOWN;
    if (call_starts_gpu_work(call) && !(span->flags & SPAN_BORROWS_ZONE) && !thread->waiting_zone) {
        idleness_move(stats, notes->zone, span->begin_ns);
        stats->idleness.tid = thread->tid;
    }
}

static void end_copy_call(struct process_stats *stats, struct span *span, uint64_t ns)
{
    const struct span_notes *notes = notes_of(span);
    add_to_zones(stats, notes, METRIC_COPIES, 1);
    if (!(notes->flags & NOTE_COPY_IS_KNOWN)) {
        join_half_copy(stats, (struct half_copy){.correlation = span->call.correlation, .call_ns = ns});
        return;
    }
    struct site_sums *site = copy_site(stats, notes, span->call.direction);
    uint64_t bytes = span->call.flags & CALL_HAS_BYTES ? span->call.bytes : 0;
    count_copy(stats, notes, site, bytes);
    site->call_ns += ns;
    site->tiny_call_ns += copy_is_tiny(bytes) ? ns : 0;
}

void cuda_call_end(struct process_stats *stats, struct span *span, const struct span *parent)
{
    const struct cuda_call *call = &span->call;
    const struct span_notes *notes = notes_of(span);
    if (is_left_out(stats, notes, span->begin_ns))
        return;
    struct row *row = row_named(&stats->tables.api, span->label.text);
    row->sums.failures += call_has_failed(span->result);
    uint64_t ns = stats_add_span(stats, row, span, 0) ? span->end_ns - span->begin_ns : 0;

    /* Other tools' traces show the driver call inside the runtime call that made it. */
    bool repeats_parent = parent && parent->kind == SPAN_CALL && parent->call.kind == call->kind;
    if (repeats_parent || call->flags & CALL_IS_CAPTURED)
        return;
    if (call->kind == CALL_LAUNCH && call->kernel) {
        struct row *kernel = row_named(&stats->tables.kernels, call->kernel);
        kernel->sums.failures += span->result != 0;
        stats_add(stats, kernel, METRIC_LAUNCHES, notes->frame, span->result == 0);
    }
    if (span->result)
        return;
    if (call->site && call->kind != CALL_COPY) {
        struct site_sums *site = call_site(stats, notes);
        site->calls++;
        site->call_ns += ns;
    }
    switch (call->kind) {
    case CALL_LAUNCH:
    case CALL_GRAPH_LAUNCH:
        add_to_zones(stats, notes, METRIC_LAUNCHES, 1);
        break;
    case CALL_COPY:
        end_copy_call(stats, span, ns);
        break;
    case CALL_ALLOCATE:
    case CALL_FREE:
        add_to_zones(stats, notes, METRIC_ALLOCATIONS, call->kind == CALL_ALLOCATE);
        add_to_zones(stats, notes, METRIC_ALLOCATION_NS, ns);
        break;
    case CALL_SYNC:
        add_to_zones(stats, notes, METRIC_SYNCS, 1);
        add_to_zones(stats, notes, METRIC_SYNC_NS, ns);
        break;
    default:
        break;
    }
}

static void add_gpu_copy(struct process_stats *stats, const struct gpu_event *event, const struct span_notes *notes)
{
    const struct gpu_work *work = &event->work;
    bool is_known = notes->flags & NOTE_COPY_IS_KNOWN;
    struct site_sums *site = copy_site(stats, notes, is_known ? notes->direction : work->direction);
    uint64_t ns = event->end_ns - event->begin_ns;
    site->gpu_ns += ns;
    site->tiny_gpu_ns += copy_is_tiny(work->bytes) ? ns : 0;
    if (work->source_kind == MEMORY_PAGEABLE || work->destination_kind == MEMORY_PAGEABLE) {
        site->pageable_calls++;
        site->pageable_bytes += work->bytes;
        site->pageable_ns += ns;
    }
    if (is_known)
        return;
    count_copy(stats, notes, site, work->bytes);
    if (event->launch && event->launch->kind == CALL_COPY)
        join_half_copy(stats, (struct half_copy){event->launch->correlation, true, site_key_of(site), 0,
                                                 copy_is_tiny(work->bytes)});
    else
        add_to_zones(stats, notes, METRIC_COPIES, 1);
}

void cuda_gpu_work(struct sink *sink, const struct gpu_event *event)
{
    struct process_stats *stats = stats_of(sink);
    const struct gpu_work *work = &event->work;
    struct span_notes notes = {0};
    if (event->launch)
        memcpy(&notes, &event->launch->notes, sizeof notes);
    if (stats->frame && work->kind == GPU_KERNEL && !(notes.flags & NOTE_STARTS_FRAME) &&
        frames_role_of(stats, work->kernel) & ROLE_FRAME_KERNEL) {
        frames_start_next(stats, event->begin_ns);
        stats->frames.follow_the_gpu = true;
    }
    if (!event->launch || stats->frames.follow_the_gpu)
        notes_set_frame(stats, &notes, stats->frames.current);

    bool counts = !is_left_out(stats, &notes, event->launch ? event->launch->begin_ns : event->begin_ns);
    bool has_captured_site = counts && work->graph_node && graph_nodes_place(stats, work->graph_node, &notes);
    stats->work = (struct labelled_work){notes, kernels_label(&stats->kernel_labels, stats->process, event), counts};
    idleness_note_work(stats, event, counts);
    if (!counts)
        return;
    uint64_t ns = event->end_ns - event->begin_ns;
    add_to_zones(stats, &notes, METRIC_GPU_NS, ns);
    devices_note_work(stats, event, &notes);
    if (work->kind == GPU_KERNEL) {
        struct row *kernel = row_named(&stats->tables.kernels, work->kernel);
        stats_add_duration(stats, kernel, notes.frame, ns);
        kernel->sums.size += stats->work.label.size;
    }
    if (work->kind == GPU_COPY)
        add_gpu_copy(stats, event, &notes);
    if (has_captured_site ? work->kind != GPU_COPY : notes.site && event->launch && event->launch->kind != CALL_COPY) {
        struct site_sums *site = call_site(stats, &notes);
        site->calls += has_captured_site;
        site->gpu_ns += ns;
    }
}

void cuda_archive(void *state, struct archive *archive)
{
    struct process_stats *stats = state;
    archive_map(archive, &stats->half_copies, sizeof(struct half_copy));
    const struct half_copy *half;
    map_each (half, &stats->half_copies)
        archive->failed |= half->key.zone >= stats->tables.zones.rows.count || half->key.direction >= COPY_DIRECTIONS;
}
