#include "sinks/analyses/zone_estimates.h"

#define LONGEST_NS 0x1p61

static double measured_ns(const struct row *row)
{
    return MIN((double)row_total(row, METRIC_TOTAL_NS) + (double)row->sums.partial_ns, LONGEST_NS);
}

/* Keeps as much of the zone's own samples as fits into its own time, and adds the rest to `spare`. Time in the queue is
 * all spare, since the kernel counts it only once it is over. */
static void fit(struct zone_estimate *estimate, const struct state_times *own, double spare[THREAD_STATES])
{
    double own_ns = MAX(estimate->unexplained_ns, 0), sampled_ns = 0;
    for (int state = 0; state < THREAD_STATES; state++)
        sampled_ns += state == STATE_RUNNABLE ? 0 : (double)own->ns[state];
    estimate->kept = sampled_ns > own_ns ? own_ns / sampled_ns : 1;
    estimate->unexplained_ns = MAX(own_ns - sampled_ns, 0);
    for (int state = 0; state < THREAD_STATES; state++) {
        estimate->times.ns[state] = state == STATE_RUNNABLE ? 0 : (uint64_t)((double)own->ns[state] * estimate->kept);
        spare[state] += (double)own->ns[state] - (double)estimate->times.ns[state];
    }
}

/* By chance some zones get more samples than they have time for, and others fewer. What the first cannot hold goes to
 * the second, so that the zones around them lose nothing. */
struct zone_estimate *zone_estimates_make(const struct profile *profile, const struct row_table *zones)
{
    size_t count = zones->rows.count;
    struct zone_estimate *estimates = memory_new(count * sizeof *estimates);
    double spare[THREAD_STATES] = {0}, spare_ns = 0, unexplained_ns = 0;
    for (size_t zone = count; zone-- > WHOLE_RUN + 1;) {
        const struct row *row = &zones->rows.items[zone];
        struct zone_estimate *estimate = &estimates[zone];
        estimate->is_known = zone < profile->zones.count && profile->zones.items[zone].is_sampled && !row->sums.ranges;
        if (!estimate->is_known)
            continue;
        estimate->unexplained_ns += measured_ns(row);
        estimates[row->parent].unexplained_ns -= measured_ns(row);
        fit(estimate, &profile->zones.items[zone].times, spare);
        unexplained_ns += estimate->unexplained_ns;
    }
    for (int state = 0; state < THREAD_STATES; state++)
        spare_ns += spare[state];
    for (size_t zone = count; zone-- > WHOLE_RUN + 1;) {
        struct zone_estimate *estimate = &estimates[zone];
        double share = estimate->is_known ? estimate->unexplained_ns / MAX(MAX(unexplained_ns, spare_ns), 1) : 0;
        for (int state = 0; state < THREAD_STATES; state++)
            estimate->times.ns[state] += (uint64_t)(MAX(spare[state], 0) * share);
        state_times_add(&estimates[zones->rows.items[zone].parent].times, &estimate->times);
    }
    return estimates;
}
