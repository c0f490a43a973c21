/* A shared machine slows a program in spells that outlast a run, and each zone by a factor of its own. Only runs
 * that alternate between the sides can measure that: a pair shares its spell, and pairs that straddle a change of
 * spell err to both sides alike. Other runs have to be further apart than all the scatter that either side shows. */
#include "scripts/cli/compare/change.h"

#include "scripts/cli/compare/statistics.h"

static double level_of(const struct sample *sample, enum statistic statistic)
{
    return statistic == UNQUEUED ? sample->unqueued : statistic == MEAN ? sample->mean : sample->fast;
}

struct side_summary {
    double level, noise, share;
};

/* Noise only ever adds time, so the best run stands for the side. */
static struct side_summary sum_up_side(const struct comparison *comparison, const struct subject *subject,
                                       enum side side, enum figure figure, enum statistic statistic)
{
    numbers levels = {0}, spreads = {0};
    double shares = 0;
    array_each (run, &comparison->runs[side]) {
        struct sample sample;
        if (!subject_time(subject, run, figure, &sample) || isnan(level_of(&sample, statistic)))
            continue;
        *array_push(&levels) = level_of(&sample, statistic);
        double *spread = array_push(&spreads);
        *spread = statistic == UNQUEUED ? 0 : sample.upper_quartile / sample.fast - 1;
        if (sample.frames < FEWEST_FRAMES && comparison->runs[side].count < FEWEST_RUNS)
            *spread = fmax(*spread, fmin(sample.scatter, UNKNOWN_NOISE));
        shares += sample.share;
    }
    double best = numbers_quantile(&levels, 0);
    struct side_summary summary = {
        .level = best,
        .noise = fmax(numbers_quantile(&spreads, 0.5), numbers_quantile(&levels, 0.8) / best - 1),
        .share = statistic != FAST_FRAMES || !levels.count ? 1 : shares / (double)levels.count,
    };
    array_free(&levels);
    array_free(&spreads);
    return summary;
}

/* Leaves `change` as it is if too few pairs have the time. */
static void compare_pairs(const struct comparison *comparison, const struct subject *subject, enum figure figure,
                          enum statistic statistic, double probability, struct change *change)
{
    numbers baselines = {0}, log_ratios = {0};
    for (size_t run = 0; run < comparison->runs[BASELINE].count; run++) {
        struct sample before, after;
        if (!subject_time(subject, &comparison->runs[BASELINE].items[run], figure, &before) ||
            !subject_time(subject, &comparison->runs[CURRENT].items[run], figure, &after) ||
            isnan(level_of(&before, statistic) + level_of(&after, statistic)))
            continue;
        *array_push(&baselines) = level_of(&before, statistic);
        *array_push(&log_ratios) = log(level_of(&after, statistic) / level_of(&before, statistic));
    }
    if (log_ratios.count >= FEWEST_PAIRS) {
        struct estimate ratio = numbers_trimmed_mean(&log_ratios, probability);
        change->baseline = numbers_quantile(&baselines, 0.5);
        change->current = change->baseline * exp(ratio.value);
        change->noise = expm1(ratio.margin);
    }
    array_free(&baselines);
    array_free(&log_ratios);
}

struct change change_of(const struct comparison *comparison, const struct subject *subject, enum figure figure,
                        enum statistic statistic, double probability)
{
    struct side_summary before = sum_up_side(comparison, subject, BASELINE, figure, statistic);
    struct side_summary after = sum_up_side(comparison, subject, CURRENT, figure, statistic);
    struct change change = {before.level, after.level, NAN, isnan(after.level) ? before.share : after.share};
    /* One long stall moves a mean as far as it likes, and the quartiles do not show it. */
    if (statistic == FAST_FRAMES && !isnan(before.level + after.level))
        change.noise = fmax(before.noise, after.noise);
    if (comparison->is_interleaved)
        compare_pairs(comparison, subject, figure, statistic, probability, &change);
    return change;
}
