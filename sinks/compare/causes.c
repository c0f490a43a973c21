#include "sinks/compare/causes.h"

#include "core/call_kinds.h"
#include "core/meanings.h"
#include "sinks/compare/change.h"
#include "sinks/compare/statistics.h"

#define STANDARD_ERRORS 2
#define SURE_STANDARD_ERRORS 3 /* for where chance gets many tries, as among hundreds of functions */
#define PROBABILITY_OF_CHANCE 0.025
#define LEAST_SHARE_OF_CHANGE 0.05
#define LEAST_SHARE_OF_FRAME 0.002
#define MANY_TIMES 4
#define LEAST_SHARE_BEHIND 0.3
#define LEAST_SHARE_UNQUEUED 0.2
/* What waits for a slower cause ranks as this much of itself: after that cause, but before trifles. */
#define WEIGHT_OF_WAITING 0.05

static bool is_sampled(const struct subject *subject)
{
    return subject->kind >= FUNCTION;
}

static double frames_in(const struct run *run)
{
    return run_is_one_frame(run) ? 1 : fmax(1, run->frames);
}

/* Another tool's trace has no samples, and a run without CUPTI no kernels' times. */
static bool is_measured(const struct run *run, const struct subject *subject)
{
    return is_sampled(subject) ? run->rate_hz > 0 : subject->kind == KERNEL ? run->has_gpu_data : true;
}

static enum figure yardstick_figure(const struct comparison *comparison)
{
    return comparison->yardstick == CPU_CLOCK ? CPU_TIME : TIME;
}

static enum figure sampled_figure(const struct comparison *comparison, const struct subject *subject)
{
    if (subject->kind == FUNCTION_IN_ZONE || !comparison->has_own_times)
        return SELF_TIME;
    return subject->kind == WAIT ? BLOCKED_TIME : CPU_TIME;
}

/* Pairs give the change in a run's length better than each side's median does. */
static bool find_paired_change(const struct comparison *comparison, const struct subject *subject, enum figure figure,
                               struct change *change)
{
    if (subject->kind != FRAME || figure != TIME || comparison->yardstick == WALL_CLOCK || !comparison->is_interleaved)
        return false;
    *change =
        change_of(comparison, program_of(comparison), yardstick_figure(comparison), FAST_FRAMES, PROBABILITY_OF_CHANCE);
    return true;
}

static double amount_in(const struct comparison *comparison, const struct run *run, const struct subject *subject,
                        enum figure figure)
{
    struct sample sample;
    if (!is_measured(run, subject))
        return NAN;
    if (subject->kind == FRAME && figure == TIME && comparison->yardstick != WALL_CLOCK)
        return total_in(run, program_of(comparison), yardstick_figure(comparison));
    if (subject->kind == FRAME && figure == TIME && !measure_in(run, subject)->is_framed)
        return run->duration_ns;
    if (is_sampled(subject))
        return fmax(0, total_in(run, subject, sampled_figure(comparison, subject))) / frames_in(run);
    if (!measure_in(run, subject))
        return 0;
    if (subject->kind != FRAME && run_is_one_frame(run))
        return total_in(run, subject, figure);
    if (figure >= FIRST_COUNT && figure != SYNC_TIME)
        return total_in(run, subject, figure) / (subject->is_per_frame ? frames_in(run) : 1);
    if (!subject_time(subject, run, figure, &sample))
        return isnan(total_in(run, subject, figure)) ? NAN : 0;
    return comparison->explains_by_medians ? sample.median * sample.share : sample.mean;
}

static numbers amounts_of(const struct comparison *comparison, const struct subject *subject, enum side side,
                          enum figure figure)
{
    numbers amounts = {0};
    array_each (run, &comparison->runs[side])
        numbers_add(&amounts, amount_in(comparison, run, subject, figure));
    return amounts;
}

double subject_amount(const struct comparison *comparison, const struct subject *subject, enum side side,
                      enum figure figure)
{
    struct change paired;
    if (find_paired_change(comparison, subject, figure, &paired))
        return side == CURRENT ? paired.current : paired.baseline;
    numbers amounts = amounts_of(comparison, subject, side, figure);
    double sum = 0;
    array_each (each, &amounts)
        sum += *each;
    /* A short run has no sample of most functions, so only the mean of many says anything. */
    bool is_estimate = is_sampled(subject) || figure == BLOCKED_TIME || figure == SPIN_TIME;
    double result = is_estimate && amounts.count ? sum / (double)amounts.count : numbers_quantile(&amounts, 0.5);
    array_free(&amounts);
    return result;
}

static double difference_of(const struct comparison *comparison, const struct subject *subject, enum figure figure)
{
    return subject_amount(comparison, subject, CURRENT, figure) - subject_amount(comparison, subject, BASELINE, figure);
}

double change_in_main_thread(const struct comparison *comparison, enum figure figure)
{
    double change = 0;
    each_run(run, comparison)
    {
        double ns = figure == QUEUED_TIME ? run->main_thread.runnable_ns : run->main_thread.wait_ns;
        change += (side == CURRENT ? 1 : -1) * ns / frames_in(run) / (double)comparison->runs[side].count;
    }
    return change;
}

/* The square of the standard error of the side's amount. */
static double uncertainty_of(const struct comparison *comparison, const struct subject *subject, enum side side)
{
    const struct run *run = comparison->runs[side].items;
    numbers amounts = amounts_of(comparison, subject, side, TIME);
    double count = fmax(1, (double)amounts.count), variance = 0;
    /* The quartiles of a normal distribution are 1.35 deviations apart, and p10 and p75 are 1.96. */
    double across_runs = (numbers_quantile(&amounts, 0.75) - numbers_quantile(&amounts, 0.25)) / 1.35;
    if (is_sampled(subject)) /* whose quartiles are 0 if most runs have no sample of it */
        across_runs = numbers_deviation(&amounts);
    array_free(&amounts);
    struct sample sample;
    if (is_sampled(subject))
        variance = subject_amount(comparison, subject, side, TIME) * NS_PER_SECOND / run->rate_hz / frames_in(run);
    else if (subject_time(subject, run, TIME, &sample))
        variance = pow((sample.upper_quartile - sample.fast) / 1.96 * sample.share, 2) / sample.frames;
    return fmax(variance, across_runs * across_runs) / count;
}

/* The machine's speed drifts less within a pair than between pairs. */
static double paired_uncertainty_of(const struct comparison *comparison, const struct subject *subject)
{
    numbers differences = {0};
    for (size_t pair = 0; comparison->is_interleaved && pair < comparison->runs[CURRENT].count; pair++)
        numbers_add(&differences, amount_in(comparison, &comparison->runs[CURRENT].items[pair], subject, TIME) -
                                      amount_in(comparison, &comparison->runs[BASELINE].items[pair], subject, TIME));
    double variance = pow(numbers_deviation(&differences), 2) / (double)differences.count;
    array_free(&differences);
    return variance;
}

bool change_is_clear(const struct comparison *comparison, const struct subject *subject)
{
    struct change paired;
    if (find_paired_change(comparison, subject, TIME, &paired))
        return fabs(log(paired.current / paired.baseline)) > log1p(paired.noise);
    double variance = uncertainty_of(comparison, subject, BASELINE) + uncertainty_of(comparison, subject, CURRENT);
    if (is_sampled(subject))
        variance = fmin(variance, paired_uncertainty_of(comparison, subject));
    return fabs(difference_of(comparison, subject, TIME)) >
           (is_sampled(subject) ? SURE_STANDARD_ERRORS : STANDARD_ERRORS) * sqrt(variance);
}

void causes_choose_statistic(struct comparison *comparison)
{
    const struct subject *frame = frame_of(comparison);
    if (MIN(comparison->runs[BASELINE].count, comparison->runs[CURRENT].count) < FEWEST_RUNS ||
        !comparison_has_frames(comparison))
        return;
    double of_means = difference_of(comparison, frame, TIME);
    double error = sqrt(uncertainty_of(comparison, frame, BASELINE) + uncertainty_of(comparison, frame, CURRENT));
    comparison->explains_by_medians = true;
    double of_medians = difference_of(comparison, frame, TIME);
    comparison->explains_by_medians = fabs(of_means - of_medians) < SURE_STANDARD_ERRORS * error;
}

static double change_in_readback(const struct comparison *comparison, const struct subject *subject)
{
    return fmax(0, subject_amount(comparison, subject, CURRENT, READBACK_TIME)) -
           fmax(0, subject_amount(comparison, subject, BASELINE, READBACK_TIME));
}

/* The part of the change in a subject's time that is waiting. */
static double waiting_part(const struct comparison *comparison, const struct subject *subject)
{
    double whole = difference_of(comparison, subject, TIME), sign = whole < 0 ? -1 : 1;
    if (subject->kind == KERNEL) /* a collective's kernel runs until the last rank has joined */
        return comparison->runs[CURRENT].items->processes > 1 && name_means(subject->name, MEANS_NCCL_KERNEL) ? whole
                                                                                                              : 0;
    enum call_kind call = subject->kind == CUDA_CALL ? call_kind_of(subject->name) : CALL_OTHER;
    if (call == CALL_COPY)
        return change_in_readback(comparison, frame_of(comparison));
    if (subject->kind != ZONE)
        return subject->kind == WAIT || call_kind_has(call, CALL_WAITS) ? whole : 0;
    double blocked = difference_of(comparison, subject, BLOCKED_TIME);
    double spinning = difference_of(comparison, subject, SPIN_TIME);
    /* Without samples, only its name can show that a zone was blocked. */
    if (name_meanings(subject->name, MEANING(MPI) | (isnan(blocked) ? MEANING(WAIT) : 0)))
        return whole;
    double measured = fmax(sign * (blocked + amount(spinning)), sign * (difference_of(comparison, subject, SYNC_TIME) +
                                                                        change_in_readback(comparison, subject)));
    return sign * fmax(0, measured);
}

bool change_is_waiting(const struct comparison *comparison, const struct subject *subject)
{
    return waiting_part(comparison, subject) / difference_of(comparison, subject, TIME) > 0.5;
}

const struct subject *function_behind(const struct comparison *comparison, const struct subject *zone,
                                      enum figure figure)
{
    double whole = difference_of(comparison, zone, figure), best_share = LEAST_SHARE_BEHIND;
    /* Functions hold only time on the CPU, so they are weighed against the change without its queueing. */
    double queued = difference_of(comparison, zone, figure == TIME ? QUEUED_TIME : SELF_QUEUED_TIME);
    whole *= isnan(queued) ? 1 : fmin(1, fmax(LEAST_SHARE_UNQUEUED, 1 - queued / whole));
    const struct subject *best = NULL;
    list_each (function, &comparison->subjects) {
        if (function->kind != FUNCTION_IN_ZONE || function->parent != zone || !change_is_clear(comparison, function))
            continue;
        double change = difference_of(comparison, function, TIME);
        list_each (inner, &comparison->subjects) {
            const struct subject *same =
                figure == SELF_TIME && inner->kind == ZONE && inner->parent == zone
                    ? subject_find(comparison, FUNCTION_IN_ZONE, inner, function->name, function->variant)
                    : NULL;
            change -= same ? difference_of(comparison, same, TIME) : 0;
        }
        double share = change * (zone->is_per_frame ? 1 : frames_in(comparison->runs[CURRENT].items)) / whole;
        if (share > best_share) {
            best_share = share;
            best = function;
        }
    }
    return best;
}

static bool is_candidate(const struct subject *subject, bool within_frames)
{
    if (subject->kind == FRAME || subject->kind == PROGRAM || subject->kind == FUNCTION_IN_ZONE ||
        subject->wraps_frames)
        return false;
    return within_frames ? subject->is_per_frame || is_sampled(subject)
                         : subject->kind == ZONE && !subject->is_per_frame;
}

/* Of the causes inside one zone. */
struct listed {
    double before, after, waiting;
    bool has_any;
};

/* From the innermost zones outwards, so that a zone is a cause only for what the causes inside it leave over. */
static cause_list pick_causes(const struct comparison *comparison, bool within_frames, double least_ns)
{
    /* Once the frame has surely changed, its parts' times say where, however much they scatter. */
    bool trusts_times = change_is_clear(comparison, frame_of(comparison));
    cause_list causes = {0};
    struct listed *inside = memory_new(comparison->subjects.count * sizeof *inside);
    for (size_t index = comparison->subjects.count; index--;) {
        const struct subject *subject = comparison->subjects.items[index];
        if (!is_candidate(subject, within_frames) || (comparison->shared_a_core && subject->kind != FUNCTION))
            continue;
        struct listed listed = inside[index];
        double before = subject_amount(comparison, subject, BASELINE, TIME);
        double after = subject_amount(comparison, subject, CURRENT, TIME);
        struct cause cause = {subject, fmax(0, before - listed.before), fmax(0, after - listed.after),
                              .is_rest = listed.has_any};
        double change = cause.after - cause.before;
        if (!isnan(before + after) && fabs(change) >= least_ns &&
            ((trusts_times && !is_sampled(subject)) || change_is_clear(comparison, subject))) {
            double waiting = waiting_part(comparison, subject);
            cause.waits = (waiting - listed.waiting) / change > 0.5;
            *array_push(&causes) = cause;
            listed = (struct listed){before, after, waiting, true};
        }
        if (subject->parent && listed.has_any) {
            struct listed *outer = &inside[subject->parent->index];
            *outer = (struct listed){outer->before + listed.before, outer->after + listed.after,
                                     outer->waiting + listed.waiting, true};
        }
    }
    free(inside);
    return causes;
}

/* The most that one kind of work changed in this direction. Kinds are not added, as each tells the same time anew. */
static double change_in_work(const cause_list *causes, double sign)
{
    double by_kind[SUBJECT_KINDS] = {0}, most = 0;
    array_each (cause, causes) {
        if (!cause->waits)
            most = fmax(most, by_kind[cause->subject->kind] += fmax(0, sign * (cause->after - cause->before)));
    }
    return most;
}

/* A call that waits is itself the cause if it is made many times as often, or as seldom. */
static bool is_called_more(const struct comparison *comparison, const struct subject *subject)
{
    double before = subject_amount(comparison, subject, BASELINE, CALLS);
    double after = subject_amount(comparison, subject, CURRENT, CALLS);
    return subject->kind == CUDA_CALL && fmax(before, after) > MANY_TIMES * fmax(fmin(before, after), 1);
}

static bool has_deeper_wait(const cause_list *causes, double change)
{
    array_each (cause, causes) {
        if (cause->subject->kind == WAIT && !cause->subject->awaits_others &&
            (cause->after - cause->before) / change > 0.5)
            return true;
    }
    return false;
}

static int compare_causes(const void *left, const void *right)
{
    const struct cause *a = left, *b = right;
    return a->weight != b->weight ? COMPARE(b->weight, a->weight) : COMPARE(a->subject->index, b->subject->index);
}

cause_list causes_find(const struct comparison *comparison, bool within_frames)
{
    const struct subject *frame = frame_of(comparison);
    double sizes[SIDES];
    for (enum side side = 0; side < SIDES; side++)
        sizes[side] =
            within_frames ? subject_amount(comparison, frame, side, TIME) : comparison->runs[side].items->duration_ns;
    double change = sizes[CURRENT] - sizes[BASELINE], least_share = (within_frames ? 1 : 10) * LEAST_SHARE_OF_FRAME;
    cause_list causes = pick_causes(
        comparison, within_frames,
        fmax(1, fmax(LEAST_SHARE_OF_CHANGE * fabs(change), least_share * fmin(sizes[BASELINE], sizes[CURRENT]))));
    /* By the wall clock, work takes that much longer too. */
    double queued = comparison->yardstick == WALL_CLOCK ? change_in_main_thread(comparison, QUEUED_TIME) : 0;
    const double work[] = {change_in_work(&causes, -1) + fmax(0, -queued),
                           change_in_work(&causes, 1) + fmax(0, queued)};
    bool has_direction = within_frames && change_is_clear(comparison, frame);
    array_each (cause, &causes) {
        double own = cause->after - cause->before;
        /* A helper that is blocked throughout waits longer in any longer run, and holds nothing up. */
        bool is_idle = cause->subject->kind == WAIT && change_in_main_thread(comparison, BLOCKED_TIME) / own < 0.25 &&
                       (fabs(change) - work[own > 0]) < fabs(own) / 2;
        cause->follows =
            is_idle || (cause->waits && work[own > 0] >= fabs(own) / 2 && !is_called_more(comparison, cause->subject));
        cause->follows |= cause->subject->awaits_others && has_deeper_wait(&causes, own);
        cause->weight = fabs(own) * (cause->follows ? WEIGHT_OF_WAITING : 1);
        /* What went the other way explains none of the change. It comes last, still with the largest first. */
        if (has_direction && own * change < 0)
            cause->weight = -1 / cause->weight;
    }
    array_sort(&causes, compare_causes);
    return causes;
}

/* Kinds are not added, as each tells the same time anew. A wait that only follows other work explains nothing more. */
double causes_unexplained(const struct comparison *comparison, const cause_list *causes)
{
    double change = difference_of(comparison, frame_of(comparison), TIME), by_kind[SUBJECT_KINDS] = {0}, most = 0;
    array_each (cause, causes) {
        enum subject_kind kind = cause->subject->kind == WAIT ? FUNCTION : cause->subject->kind;
        if (kind != FUNCTION || !cause->follows)
            by_kind[kind] += (cause->after - cause->before) / change;
    }
    for (int kind = 0; kind < SUBJECT_KINDS; kind++)
        most = fmax(most, by_kind[kind]);
    return change * fmax(1 - most, 0);
}

static bool is_only_in(const struct comparison *comparison, const struct subject *subject, enum side side)
{
    return subject && subject_presence(comparison, subject, side) && !subject_presence(comparison, subject, !side);
}

/* A zone stands for those inside it. Sampling misses functions by chance, so those are not listed. */
cause_list causes_only_in(const struct comparison *comparison, enum side side)
{
    cause_list found = {0};
    list_each (subject, &comparison->subjects) {
        if (subject->kind > CUDA_CALL || !is_only_in(comparison, subject, side) ||
            is_only_in(comparison, subject->parent, side))
            continue;
        struct cause cause = {subject, subject_amount(comparison, subject, BASELINE, TIME),
                              .after = subject_amount(comparison, subject, CURRENT, TIME)};
        cause.weight = cause.before + cause.after;
        if (!isnan(cause.weight) && subject->is_per_frame)
            *array_push(&found) = cause;
    }
    array_sort(&found, compare_causes);
    return found;
}
