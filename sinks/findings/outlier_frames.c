/* A few frames that are far slower than the rest. */
#include "sinks/findings/rule.h"

#include <inttypes.h>

#define OUTLIER_FACTOR 1.5
#define OUTLIERS_SHARE 0.10
#define FEWEST_FRAMES 5
#define QUANTILES 1000

/* What the slowest frame's path had more of than the typical one's. */
static evidence_list places_that_differ(const struct finding_context *context, const struct path *typical)
{
    struct map usual = {0};
    array_each (step, &typical->steps)
        *(int64_t *)map_add(&usual, step->place, sizeof step->ns) += step->ns;
    evidence_list places = {0};
    array_each (step, &context->totals->slowest.steps) {
        int64_t *usual_ns = map_add(&usual, step->place, sizeof *usual_ns), more_ns = step->ns - *usual_ns;
        *usual_ns = MAX(-more_ns, 0);
        if (more_ns > 0)
            evidence_add_place(context, &places, step->place, NAN, (double)more_ns);
    }
    map_free(&usual);
    return evidence_gathered(context->arena, places);
}

static bool find(const struct finding_context *context, struct finding *finding)
{
    const struct replay_totals *totals = context->totals;
    const struct histogram *lengths = &totals->frame_lengths;
    const struct path *typical = totals_typical_path(totals);
    uint64_t count = lengths->moments.count, looked_at = 0;
    if (count < FEWEST_FRAMES || !typical || totals->sums.is_partial)
        return false;
    double median_ns = (double)histogram_percentile(lengths, 50), outliers = 0, excess_ns = 0;
    double spread_ns = median_ns - (double)histogram_percentile(lengths, 25);
    double least_ns = fmax(OUTLIER_FACTOR * median_ns, median_ns + fmax(5 * spread_ns, NS_PER_MS));
    /* One by one from the top, and then in steps that grow. */
    for (uint64_t step = 1; looked_at < count / 2; looked_at += step, step = 1 + looked_at / QUANTILES) {
        double ns = (double)histogram_at_rank(lengths, count - looked_at);
        if (ns < least_ns)
            break;
        outliers += (double)step;
        excess_ns += (double)step * (ns - median_ns);
    }
    if ((double)totals->slowest.total_ns < least_ns ||
        !context_is_worth(context, PHASE_STEADY, excess_ns, OUTLIERS_SHARE))
        return false;
    finding->message = arena_format(
        context->arena, "%s of %s frames %s far slower than the usual %s; frame %" PRIu64 " takes %s.",
        scaled_count(outliers).text, scaled_count((double)count).text, outliers == 1 ? "is" : "are",
        scaled_time(median_ns).text, totals->slowest.frame, scaled_time((double)totals->slowest.total_ns).text);
    finding->evidence = places_that_differ(context, typical);
    finding->time_ns = finding->saving_ns = excess_ns;
    return true;
}

FINDING_RULE(outlier_frames, "Spread out or move away what only those frames do.", find, .order = 30,
             .explains = {{"gpu_idle", ALIKE, true}, {"sync_every_frame", ALIKE}});
