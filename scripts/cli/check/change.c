/* A shared machine slows a program in spells that outlast a run, and each zone by a factor of its own. Only runs
 * that alternate between the sides can measure that: a pair shares its spell, and pairs that straddle a change of
 * spell err to both sides alike. Other runs have to be further apart than all the scatter that either side shows. */
#include "scripts/cli/check/change.h"

#include "scripts/cli/check/statistics.h"

static double level_of(const struct sample *sample, enum statistic statistic)
{
    return statistic == MEAN ? sample->mean : sample->fast;
}

struct side_summary {
    double level, noise, share;
};

/* Noise only ever adds time, so the best run stands for the side. */
static struct side_summary sum_up_side(const struct check *check, const struct subject *subject, enum side side,
                                       const char *key, enum statistic statistic)
{
    numbers levels = {0}, spreads = {0};
    double shares = 0;
    for (size_t run = 0; run < check->runs[side].count; run++) {
        struct sample sample;
        if (!subject_time(subject, side, run, key, &sample))
            continue;
        *array_push(&levels) = level_of(&sample, statistic);
        double *spread = array_push(&spreads);
        *spread = sample.upper_quartile / sample.fast - 1;
        if (sample.frames < FEWEST_FRAMES && check->runs[side].count < FEWEST_RUNS)
            *spread = fmax(*spread, fmin(sample.scatter, UNKNOWN_NOISE));
        shares += sample.share;
    }
    double best = numbers_quantile(&levels, 0);
    struct side_summary summary = {
        .level = best,
        .noise = fmax(numbers_quantile(&spreads, 0.5), numbers_quantile(&levels, 0.8) / best - 1),
        .share = statistic == MEAN || !levels.count ? 1 : shares / (double)levels.count,
    };
    array_free(&levels);
    array_free(&spreads);
    return summary;
}

/* Leaves `change` as it is if too few pairs have the time. */
static void compare_pairs(const struct check *check, const struct subject *subject, const char *key,
                          enum statistic statistic, double probability, struct change *change)
{
    numbers baselines = {0}, log_ratios = {0};
    for (size_t run = 0; run < check->runs[BASELINE].count; run++) {
        struct sample before, after;
        if (!subject_time(subject, BASELINE, run, key, &before) || !subject_time(subject, CURRENT, run, key, &after))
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

struct change change_of(const struct check *check, const struct subject *subject, const char *key,
                        enum statistic statistic, double probability)
{
    struct side_summary before = sum_up_side(check, subject, BASELINE, key, statistic);
    struct side_summary after = sum_up_side(check, subject, CURRENT, key, statistic);
    struct change change = {before.level, after.level, NAN, isnan(after.level) ? before.share : after.share};
    /* One long stall moves a mean as far as it likes, and the quartiles do not show it. */
    if (statistic == FAST_FRAMES && !isnan(before.level + after.level))
        change.noise = fmax(before.noise, after.noise);
    if (check->is_interleaved)
        compare_pairs(check, subject, key, statistic, probability, &change);
    return change;
}
