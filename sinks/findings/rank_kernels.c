#include "sinks/findings/rank_kernels.h"

#include "sinks/labels/kernel_classes.h"

#define LEAST_KERNEL_EXCESS 0.1 /* GPUs of one model differ by a few percent */
#define MOST_KERNELS 0.7
#define LEAST_LARGER 0.05
#define LEAST_PART 0.05

/* A kernel that communicates is longest on the ranks that wait. */
static bool computes(const struct report *report, const struct row *kernel)
{
    return kernel->lead.second_ns &&
           kernel_traits_of(report_name_text(report, kernel->name)).class != KERNEL_COMMUNICATION;
}

/* By how much the rank that spends most in a kernel would be faster at the others' pace. */
static double excess_of_kernel(const struct report *report, const struct row *row)
{
    const struct lead *lead = &row->lead;
    double others_ns = (double)(row->durations.moments.sum - lead->first_ns);
    double fair_ns = others_ns * (double)lead->calls / (double)(row->durations.moments.count - lead->calls);
    bool counts = (double)lead->first_ns > (1 + LEAST_KERNEL_EXCESS) * fair_ns && computes(report, row);
    return counts ? (double)lead->first_ns - fair_ns : 0;
}

static bool has_larger_runs(const struct row *row)
{
    const struct lead *lead = &row->lead;
    return (double)lead->size * (double)(row->durations.moments.count - lead->calls) >
           (1 + LEAST_LARGER) * (double)(row->sums.size - lead->size) * (double)lead->calls;
}

static struct slow_kernels kernels_of(const struct report *report, const struct lead *lead)
{
    struct slow_kernels slow = {.process = lead->process, .rank = lead->rank};
    double most_ns = 0, all_ns = 0, slowed_ns = 0, larger_ns = 0;
    array_each (row, &report->tables.kernels.rows) {
        double ns = row->lead.rank == lead->rank ? excess_of_kernel(report, row) : 0;
        double usual_ns = computes(report, row) ? (double)row->lead.second_ns : 0;
        all_ns += usual_ns;
        slowed_ns += ns > 0 ? usual_ns : 0;
        larger_ns += ns > 0 && has_larger_runs(row) ? usual_ns : 0;
        slow.ns += ns > 0 ? (double)row->lead.first_ns : 0;
        slow.excess_ns += ns;
        slow.worst = ns > most_ns ? report_name_text(report, row->name) : slow.worst;
        most_ns = fmax(most_ns, ns);
    }
    slow.are_larger = larger_ns > LEAST_PART * slowed_ns; /* some kernels have one grid for any size */
    slow.are_most = slowed_ns > MOST_KERNELS * all_ns;
    return slow;
}

struct slow_kernels rank_kernels_find_slow(const struct report *report)
{
    const struct row *worst = NULL;
    double most_ns = 0, all_ns = 0;
    array_each (row, &report->tables.kernels.rows) {
        double ns = excess_of_kernel(report, row);
        worst = ns > most_ns ? row : worst;
        most_ns = fmax(most_ns, ns);
        all_ns += ns;
    }
    if (!worst)
        return (struct slow_kernels){0};
    /* Ranks with different jobs each lead in something. */
    struct slow_kernels slow = kernels_of(report, &worst->lead);
    const struct report_process *process = report->data->processes.items[slow.process];
    bool matters = slow.excess_ns > LEAST_PART * (process->gpu_busy_ns + process->gpu_idle_ns) &&
                   slow.excess_ns > 2 * (all_ns - slow.excess_ns);
    return matters ? slow : (struct slow_kernels){0};
}

const char *rank_kernels_words(struct arena *arena, struct slow_kernels slow)
{
    double ratio = slow.ns / (slow.ns - slow.excess_ns);
    return ratio >= 2 ? arena_format(arena, "%.1f times as long as", ratio)
                      : arena_format(arena, "%s longer than", scaled_share(ratio - 1).text);
}

bool rank_kernels_explain(struct slow_kernels slow, const struct replay_totals *late)
{
    return slow.worst &&
           (late ? late->rank == slow.rank && slow.excess_ns > (double)late->sums.caused_ns / 2 : slow.are_most);
}
