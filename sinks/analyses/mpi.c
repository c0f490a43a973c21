/* Each rank's time in MPI, between its MPI_Init and its MPI_Finalize. */
#include "core/auto.h"
#include "core/meanings.h"
#include "sinks/report/analysis.h"

enum mpi_role { ROLE_UNKNOWN, ROLE_MESSAGE, ROLE_WAIT, ROLE_COLLECTIVE, ROLE_INIT, ROLE_FINALIZE };

struct mpi_sums {
    uint64_t calls, bytes;
    uint64_t ns[ROLE_COLLECTIVE + 1]; /* a moment at which several threads are in MPI counts once */
    int64_t counted_until_ns;
    int64_t started_ns, finalized_ns; /* 0 if not seen */
};

struct mpi_rank {
    struct follower follower;
    struct mpi_sums sums;
    ARRAY(uint8_t) roles; /* by name */
};

static enum mpi_role role_by_name(const char *name)
{
    if (name_means(name, MEANS_MPI_INIT))
        return ROLE_INIT;
    if (name_means(name, MEANS_MPI_FINALIZE))
        return ROLE_FINALIZE;
    if (name_means(name, MEANS_MPI_WAIT))
        return ROLE_WAIT;
    return name_means(name, MEANS_MPI_MESSAGE) ? ROLE_MESSAGE : ROLE_COLLECTIVE;
}

static void span_end(struct sink *sink, const struct thread_view *thread, struct span *span, struct span *parent)
{
    (void)thread, (void)parent;
    if (span->kind != SPAN_ZONE || span->label.category != CATEGORY_MPI)
        return;
    struct mpi_rank *rank = (struct mpi_rank *)sink;
    struct mpi_sums *sums = &rank->sums;
    const struct process_stats *stats = rank->follower.stats;
    uint8_t *role = array_at(&rank->roles, span->label.text);
    if (*role == ROLE_UNKNOWN)
        *role = role_by_name(dictionary_text(stats->process->dictionary, span->label.text));

    if (*role == ROLE_INIT) {
        sums->started_ns = span->end_ns;
    } else if (*role == ROLE_FINALIZE) {
        sums->finalized_ns = span->begin_ns;
    } else if (!is_left_out(stats, notes_of(span), span->begin_ns)) {
        const struct payload *bytes = arguments_find(span->arguments, stats->process->dictionary, MPI_ARGUMENT_BYTES);
        int64_t end_ns = MIN(span->end_ns, stats->until_ns);
        sums->calls++;
        sums->bytes += bytes ? bytes->as_unsigned : 0;
        sums->ns[*role] += MAX(end_ns - MAX(span->begin_ns, sums->counted_until_ns), 0);
        sums->counted_until_ns = MAX(sums->counted_until_ns, end_ns);
    }
}

static void reset(struct sink *sink, int64_t ns)
{
    (void)ns;
    struct mpi_sums *sums = &((struct mpi_rank *)sink)->sums;
    *sums = (struct mpi_sums){.started_ns = sums->started_ns, .finalized_ns = sums->finalized_ns};
}

static void archive_sums(struct sink *sink, struct archive *archive)
{
    struct mpi_sums *sums = &((struct mpi_rank *)sink)->sums;
    archive_value(archive, sums->calls);
    archive_value(archive, sums->bytes);
    archive_value(archive, sums->ns);
    archive_time(archive, &sums->counted_until_ns);
    archive_time(archive, &sums->started_ns);
    archive_time(archive, &sums->finalized_ns);
}

/* The stretch in which its calls could count. */
static int64_t measured_ns(const struct process_stats *stats, const struct mpi_sums *sums)
{
    const struct process *process = stats->process;
    int64_t from_ns = MAX(MAX(process->begin_ns, stats->reset_ns), sums->started_ns);
    int64_t until_ns = MIN(sums->finalized_ns ? sums->finalized_ns : process->end_ns, stats->until_ns);
    if (stats->warmup)
        from_ns = MAX(from_ns, stats->frames.sums.first_ns);
    return MIN(until_ns - from_ns, process->end_ns - process->begin_ns - process->uncaptured_ns);
}

static void process_end(struct sink *sink, const struct process *process)
{
    const struct mpi_rank *rank = (struct mpi_rank *)sink;
    const struct mpi_sums *sums = &rank->sums;
    struct report_data *data = rank->follower.stats->report->data;
    if (!sums->calls && !sums->started_ns)
        return;
    struct report_mpi_time *row = list_add_new(data->arena, &data->mpi, report_mpi_time);
    row->rank = measured(process->rank >= 0, process->rank);
    row->pid = process->pid;
    if (rank->follower.lacks_history)
        return;
    row->calls = (double)sums->calls;
    row->bytes = (double)sums->bytes;
    row->point_to_point_ns = (double)sums->ns[ROLE_MESSAGE];
    row->wait_ns = (double)sums->ns[ROLE_WAIT];
    row->collective_ns = (double)sums->ns[ROLE_COLLECTIVE];
    row->total_ns = row->point_to_point_ns + row->wait_ns + row->collective_ns;
    int64_t span_ns = measured_ns(rank->follower.stats, sums);
    row->share = span_ns > 0 ? fmin(row->total_ns / (double)span_ns, 1) : NAN;
}

static void close_rank(struct sink *sink)
{
    array_free(&((struct mpi_rank *)sink)->roles);
}

static struct follower *follow(const struct process_stats *stats)
{
    if (!dictionary_fact(stats->process->dictionary, FACT_CATEGORY_NAME, CATEGORY_MPI))
        return NULL;
    struct mpi_rank *rank = memory_new(sizeof *rank);
    rank->follower.sink = (struct sink){
        .close = close_rank, .span_end = span_end, .reset = reset, .archive = archive_sums, .process_end = process_end};
    return &rank->follower;
}

static void describe(void *state, struct report *report)
{
    (void)state;
    list_sort(&report->data->mpi, total_ns);
}

REPORT_ANALYSIS(.stage = 40, .tag = "mpir", .version = 1, .follow = follow, .describe = describe);
