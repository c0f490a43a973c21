/* A shared machine slows a program in spells that outlast a run, and each zone by a factor of its own. Only runs
 * that alternate between the sides can measure that: a pair shares its spell, and pairs that straddle a change of
 * spell err to both sides alike. Other runs have to be further apart than all the scatter that either side shows. */
#include "sinks/compare/change.h"

#include "sinks/compare/statistics.h"

#define FEWEST_WITNESSES 2
#define MOST_WITNESSES 9
#define SHORTEST_WITNESS_NS 10000
#define PROBABILITY_OF_FALL 0.01
#define PROBABILITY_OF_MISS 0.025

static double level_of(const struct sample *sample, enum statistic statistic)
{
    return statistic == UNQUEUED ? sample->unqueued : statistic == MEAN ? sample->mean : sample->fast;
}

struct side_summary {
    double level, noise, share;
    double between_runs; /* the part of the noise that more runs would lessen */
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
    double best = numbers_quantile(&levels, 0), between_runs = numbers_quantile(&levels, 0.8) / best - 1;
    struct side_summary summary = {
        .level = best,
        .noise = fmax(numbers_quantile(&spreads, 0.5), between_runs),
        .between_runs = between_runs,
        .share = statistic != FAST_FRAMES || !levels.count ? 1 : shares / (double)levels.count,
    };
    array_free(&levels);
    array_free(&spreads);
    return summary;
}

/* NaN if a run of the pair has no such time. */
static double level_in(const struct comparison *comparison, enum side side, size_t pair, const struct subject *subject,
                       enum figure figure, enum statistic statistic)
{
    struct sample sample;
    return subject_time(subject, &comparison->runs[side].items[pair], figure, &sample) ? level_of(&sample, statistic)
                                                                                       : NAN;
}

static double log_ratio_in(const struct comparison *comparison, size_t pair, const struct subject *subject,
                           enum figure figure, enum statistic statistic)
{
    return log(level_in(comparison, CURRENT, pair, subject, figure, statistic) /
               level_in(comparison, BASELINE, pair, subject, figure, statistic));
}

static bool is_within(const struct subject *subject, const struct subject *outer)
{
    while (subject && subject != outer)
        subject = subject->parent;
    return subject;
}

/* The innermost zones outside `subject` that take most time. Returns how many. */
static size_t find_witnesses(const struct comparison *comparison, const struct subject *subject,
                             const struct subject *witnesses[MOST_WITNESSES])
{
    heap heaviest = {0};
    list_each (each, &comparison->subjects) {
        double ns = each->kind == ZONE && !each->has_children && each->is_per_frame == subject->is_per_frame &&
                            !is_within(each, subject)
                        ? level_in(comparison, BASELINE, 0, each, TIME, FAST_FRAMES)
                        : NAN;
        if (ns >= SHORTEST_WITNESS_NS)
            heap_push(&heaviest, (uint64_t)fmin(ns, 0x1p63), each);
        if (heaviest.count > MOST_WITNESSES)
            heap_pop(&heaviest);
    }
    size_t count = 0;
    array_each (item, &heaviest)
        witnesses[count++] = item->value;
    array_free(&heaviest);
    return count;
}

/* How much slower the machine was for a pair's current run, going by the middle one of other zones. */
static double pace_in(const struct comparison *comparison, size_t pair, const struct subject *const *witnesses,
                      size_t count)
{
    numbers ratios = {0};
    for (size_t index = 0; index < count; index++)
        numbers_add(&ratios, log_ratio_in(comparison, pair, witnesses[index], TIME, FAST_FRAMES));
    double lower = numbers_quantile(&ratios, 0.5);
    double pace = ratios.count >= FEWEST_WITNESSES ? (lower + ratios.items[ratios.count / 2]) / 2 : NAN;
    array_free(&ratios);
    return pace;
}

/* A spell that catches one run of a pair slows all its zones, so a zone scatters less beside the others than alone. The
 * noise is then what the others rose by, and the margin around that. It is at least the threshold, and there is none if
 * the others surely fell, so that making them faster cannot make this one look slower. */
static double noise_beside_others(const struct comparison *comparison, const struct subject *zone, enum figure figure,
                                  double log_ratio, double probability)
{
    const struct subject *witnesses[MOST_WITNESSES];
    size_t count = find_witnesses(comparison, zone, witnesses);
    numbers paces = {0}, excesses = {0};
    for (size_t pair = 0; pair < comparison->runs[BASELINE].count; pair++) {
        double pace = pace_in(comparison, pair, witnesses, count);
        double excess = log_ratio_in(comparison, pair, zone, figure, FAST_FRAMES) - pace;
        if (!isnan(excess)) {
            *array_push(&paces) = pace;
            *array_push(&excesses) = excess;
        }
    }
    double noise = NAN;
    if (excesses.count >= FEWEST_PAIRS) {
        struct estimate pace = numbers_trimmed_mean(&paces, PROBABILITY_OF_FALL);
        struct estimate excess = numbers_trimmed_mean(&excesses, probability / 2);
        if (pace.value + pace.margin >= 0)
            noise = expm1(fmax(0, log_ratio - excess.value) + fmax(excess.margin, log1p(zone->threshold)));
    }
    array_free(&paces);
    array_free(&excesses);
    return noise;
}

/* Leaves `change` as it is if too few pairs have the time. */
static void compare_pairs(const struct comparison *comparison, const struct subject *subject, enum figure figure,
                          enum statistic statistic, double probability, struct change *change)
{
    numbers baselines = {0}, log_ratios = {0};
    for (size_t pair = 0; pair < comparison->runs[BASELINE].count; pair++) {
        double log_ratio = log_ratio_in(comparison, pair, subject, figure, statistic);
        if (isnan(log_ratio))
            continue;
        *array_push(&baselines) = level_in(comparison, BASELINE, pair, subject, figure, statistic);
        *array_push(&log_ratios) = log_ratio;
    }
    if (log_ratios.count >= FEWEST_PAIRS) {
        struct estimate ratio = numbers_trimmed_mean(&log_ratios, probability);
        change->baseline = numbers_quantile(&baselines, 0.5);
        change->current = change->baseline * exp(ratio.value);
        change->noise = expm1(ratio.margin);
        change->doubt = expm1(numbers_trimmed_mean(&log_ratios, PROBABILITY_OF_MISS).margin);
        bool is_in_doubt = expm1(ratio.value) > subject->threshold && ratio.value <= ratio.margin;
        if (is_in_doubt && subject->kind == ZONE && figure <= SELF_TIME && statistic == FAST_FRAMES)
            change->noise =
                fmin(change->noise, noise_beside_others(comparison, subject, figure, ratio.value, probability));
    }
    array_free(&baselines);
    array_free(&log_ratios);
}

struct change change_of(const struct comparison *comparison, const struct subject *subject, enum figure figure,
                        enum statistic statistic, double probability)
{
    struct side_summary before = sum_up_side(comparison, subject, BASELINE, figure, statistic);
    struct side_summary after = sum_up_side(comparison, subject, CURRENT, figure, statistic);
    struct change change = {before.level, after.level, NAN, .share = isnan(after.level) ? before.share : after.share};
    double runs = (double)MIN(comparison->runs[BASELINE].count, comparison->runs[CURRENT].count);
    /* One long stall moves a mean as far as it likes, and the quartiles do not show it. */
    if (statistic == FAST_FRAMES && !isnan(before.level + after.level))
        change.noise = fmax(before.noise, after.noise);
    change.doubt = runs >= FEWEST_RUNS ? fmax(before.between_runs, after.between_runs) / sqrt(runs) : 0;
    if (comparison->is_interleaved)
        compare_pairs(comparison, subject, figure, statistic, probability, &change);
    return change;
}
