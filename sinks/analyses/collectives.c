/* Each NCCL collective's calls, bytes and bandwidth. */
#include "core/meanings.h"
#include "sinks/analyses/collective_calls.h"
#include "sinks/report/analysis.h"

#define LAUNCHES_KEPT 8192

/* The timed bytes and the bus's figures are of the calls whose kernels were seen. */
// clang-format off
#define FIGURES(C) \
    C(AMOUNT, calls) C(AMOUNT, bytes) C(AMOUNT, call_ns) C(AMOUNT, gpu_ns) \
    C(AMOUNT, timed_bytes) C(AMOUNT, bus_bytes) C(AMOUNT, bus_ns) C(LARGEST, largest_bytes)
// clang-format on
SUMS(figures, FIGURES)

/* The collectives that one launch serves: NCCL gathers those of a group into few kernels. */
struct batch {
    struct share {
        double weight, bytes, bus_bytes;
    } shares[COLLECTIVE_KINDS];
};

struct caller {
    struct batch waiting;
    uint32_t launch; /* the first for those before them, or 0 */
    uint32_t open_calls, open_groups;
};

struct batch_launch {
    uint32_t correlation, first; /* the first launch of a batch holds it */
    uint32_t is_counted;
    struct batch batch;
};

struct collectives {
    struct follower follower;
    struct sum_table figures; /* by kind */
    struct map ranks;         /* by communicator */
    struct map callers;       /* by tid */
    struct map launches;      /* by correlation, modulo LAUNCHES_KEPT */
};

struct all_collectives {
    struct sum_table figures; /* by kind */
    bool is_partial;
};

static struct dictionary *dictionary_of(const struct collectives *all)
{
    return all->follower.stats->process->dictionary;
}

static bool is_nccl_zone(const struct collectives *all, const struct span *span, const char *name)
{
    return span->label.domain && strcmp(dictionary_text(dictionary_of(all), span->label.text), name) == 0;
}

static struct batch_launch *launch_of(const struct collectives *all, uint32_t correlation)
{
    struct batch_launch *launch = map_find(&all->launches, correlation % LAUNCHES_KEPT);
    return launch && launch->correlation == correlation ? launch : NULL;
}

static double weight_of(const struct batch *batch)
{
    double sum = 0;
    for (int kind = 0; kind < COLLECTIVE_KINDS; kind++)
        sum += batch->shares[kind].weight;
    return sum;
}

static void note_launch(struct collectives *all, struct caller *caller, uint32_t correlation)
{
    if (weight_of(&caller->waiting) > 0)
        caller->launch = correlation;
    if (caller->launch)
        *(struct batch_launch *)map_add(&all->launches, correlation % LAUNCHES_KEPT, sizeof(struct batch_launch)) =
            (struct batch_launch){correlation, caller->launch, .batch = caller->waiting};
    caller->waiting = (struct batch){0};
}

static void span_begin(struct sink *sink, const struct thread_view *thread, struct span *span, struct span *parent)
{
    (void)parent;
    struct collectives *all = (struct collectives *)sink;
    struct collective_call call;
    if (span->kind == SPAN_CALL) {
        struct caller *caller = span->call.kind == CALL_LAUNCH ? map_find(&all->callers, thread->tid) : NULL;
        if (caller && call_starts_gpu_work(&span->call) && !launch_of(all, span->call.correlation))
            note_launch(all, caller, span->call.correlation);
    } else if (thread && is_nccl_zone(all, span, "ncclGroupStart")) {
        ((struct caller *)map_add(&all->callers, thread->tid, sizeof(struct caller)))->open_groups++;
    } else if (thread && span->arguments && collective_read(span, dictionary_of(all), &all->ranks, &call)) {
        struct caller *caller = map_add(&all->callers, thread->tid, sizeof *caller);
        caller->open_calls++;
        if (is_left_out(all->follower.stats, notes_of(span), span->begin_ns))
            return;
        struct share *share = &caller->waiting.shares[call.kind];
        double bytes = (double)call.bytes;
        *share = (struct share){share->weight + MAX(bytes, 1), share->bytes + bytes, share->bus_bytes + call.bus_bytes};
    }
}

static void span_end(struct sink *sink, const struct thread_view *thread, struct span *span, struct span *parent)
{
    (void)parent;
    struct collectives *all = (struct collectives *)sink;
    struct caller *caller = thread && span->kind == SPAN_ZONE ? map_find(&all->callers, thread->tid) : NULL;
    struct collective_call call;
    if (!caller)
        return;
    if (is_nccl_zone(all, span, "ncclGroupEnd")) {
        caller->open_groups -= caller->open_groups > 0;
    } else if (span->arguments && collective_read(span, dictionary_of(all), &all->ranks, &call)) {
        caller->open_calls -= caller->open_calls > 0;
        struct figures *figures = sum_table_at(&all->figures, call.kind);
        if (!is_left_out(all->follower.stats, notes_of(span), span->begin_ns)) {
            figures->calls++;
            figures->bytes += (double)call.bytes;
            figures->largest_bytes = MAX(figures->largest_bytes, call.bytes);
            figures->call_ns += (double)(span->end_ns - span->begin_ns);
        }
    }
    if (!caller->open_calls && !caller->open_groups)
        map_remove(&all->callers, thread->tid);
}

static void mark(struct sink *sink, const struct thread_view *thread, int64_t ns, struct label label,
                 struct payload payload, const struct arguments *arguments)
{
    (void)thread, (void)ns, (void)label, (void)payload;
    struct collectives *all = (struct collectives *)sink;
    if (arguments)
        collective_note_communicator(arguments, dictionary_of(all), &all->ranks);
}

/* A framework's zone may launch copies and casts as well. */
static bool is_kernel_of_nccl(const struct collectives *all, const struct gpu_work *work)
{
    return work->kind == GPU_KERNEL && name_means(dictionary_text(dictionary_of(all), work->kernel), MEANS_NCCL_KERNEL);
}

/* A kernel's time is shared among its collectives by their bytes. */
static void gpu_work(struct sink *sink, const struct gpu_event *event)
{
    struct collectives *all = (struct collectives *)sink;
    const struct batch_launch *launch = event->launch ? launch_of(all, event->launch->correlation) : NULL;
    struct batch_launch *first = launch ? launch_of(all, launch->first) : NULL;
    double weight = first ? weight_of(&first->batch) : 0;
    if (!first || !(weight > 0) || !is_kernel_of_nccl(all, &event->work) ||
        event->launch->begin_ns < all->follower.stats->reset_ns)
        return;
    for (int kind = 0; kind < COLLECTIVE_KINDS; kind++) {
        const struct share *share = &first->batch.shares[kind];
        struct figures *figures = sum_table_at(&all->figures, kind);
        double ns = (double)(event->end_ns - event->begin_ns) * share->weight / weight;
        figures->gpu_ns += ns;
        figures->bus_ns += share->bus_bytes ? ns : 0;
        figures->timed_bytes += first->is_counted ? 0 : share->bytes;
        figures->bus_bytes += first->is_counted ? 0 : share->bus_bytes;
    }
    first->is_counted = true;
}

static void reset(struct sink *sink, int64_t ns)
{
    (void)ns;
    ((struct follower *)sink)->lacks_history = false;
}

/* It had a row for every kind, all of doubles. */
static void load_version_1(struct collectives *all, struct archive *archive)
{
    double rows[COLLECTIVE_RECEIVE + 1][8];
    archive_items(archive, rows, COUNT_OF(rows), sizeof *rows);
    for (size_t kind = 0; kind < COUNT_OF(rows); kind++) {
        const double *row = rows[kind];
        if (row[0] > 0 || row[3] > 0)
            *(struct figures *)sum_table_at(&all->figures, kind) = (struct figures){
                row[0], row[1], row[2], row[3], row[4], row[5], row[6], (uint64_t)fmin(fmax(row[7], 0), 0x1p62)};
    }
}

static void archive(struct sink *sink, struct archive *archive)
{
    struct collectives *all = (struct collectives *)sink;
    if (archive->version == 1)
        load_version_1(all, archive);
    else
        follower_archive_tables(&all->follower, archive);
    archive_map(archive, &all->ranks, sizeof(uint64_t));
    archive_map(archive, &all->callers, sizeof(struct caller));
    archive_map(archive, &all->launches, sizeof(struct batch_launch));
}

static void process_end(struct sink *sink, const struct process *process)
{
    (void)process;
    struct collectives *all = (struct collectives *)sink;
    struct all_collectives *run = all->follower.state;
    follower_merge_table(&all->follower, &run->figures, &all->figures);
    run->is_partial |= all->figures.rows.count && all->follower.lacks_history;
}

static void close_follower(struct sink *sink)
{
    struct collectives *all = (struct collectives *)sink;
    map_free(&all->ranks);
    map_free(&all->callers);
    map_free(&all->launches);
}

/* One that has had none so far is followed too, so that its checkpoints say so. */
static struct follower *follow(const struct process_stats *stats)
{
    struct collectives *all = memory_new(sizeof *all);
    struct sink *sink = &all->follower.sink;
    if (collectives_may_occur(stats->process->dictionary))
        *sink = (struct sink){.span_begin = span_begin, .span_end = span_end, .mark = mark, .gpu_work = gpu_work};
    sink->reset = reset;
    sink->archive = archive;
    sink->process_end = process_end;
    sink->close = close_follower;
    follower_add_table(&all->follower, &all->figures, (struct sum_table){figures_type(), .limit = SIZE_MAX});
    return &all->follower;
}

static double rate_of(double bytes, double ns)
{
    return ns > 0 && bytes > 0 ? round(bytes * NS_PER_SECOND / ns) : NAN;
}

static void describe(void *state, struct report *report)
{
    const struct all_collectives *run = state;
    for (enum collective kind = 0; kind < COLLECTIVE_KINDS; kind++) {
        const struct figures *figures = map_find(&run->figures.rows, kind);
        if (!figures || !(figures->calls > 0))
            continue;
        struct report_collective *row = list_add_new(report->arena, &report->data->collectives, report_collective);
        row->name = collective_name(kind);
        row->calls = figures->calls;
        row->bytes = figures->bytes;
        row->largest_bytes = (double)figures->largest_bytes;
        row->total_ns = figures->call_ns;
        row->gpu_ns = measured(figures->gpu_ns > 0, round(figures->gpu_ns));
        row->bytes_per_second = rate_of(figures->timed_bytes, figures->gpu_ns);
        row->bus_bytes_per_second = rate_of(figures->bus_bytes, figures->bus_ns);
    }
    list_sort(&report->data->collectives, bytes);
    if (run->is_partial)
        report_note(report, text_copy("The collectives leave out the part of the run that is retired."));
}

static void free_state(void *state)
{
    map_free(&((struct all_collectives *)state)->figures.rows);
}

REPORT_ANALYSIS(.stage = 40, .tag = "nccl", .version = 2, .state_size = sizeof(struct all_collectives),
                .follow = follow, .describe = describe, .free_state = free_state);
