/* Judges times, from the innermost zones outwards. What a zone has been blamed or excused for is taken off the zones
 * around it, so that one of those fails only for a further slowdown. */
#include "sinks/compare/check.h"

#include "core/meanings.h"
#include "sinks/compare/causes.h"

/* Smaller increases come and go with the layout of a build and the cost of recording. */
#define SMALLEST_NS 2000.0
#define SMALLEST_SHARE_OF_FRAME 0.002
/* Stalls scatter a mean so widely that the threshold rules out none of its false alarms. */
#define CAUTION_WITH_MEANS 20
#define LARGE_SHARE_OF_FRAME 0.05 /* a part of that size is worth more runs to be sure of */
#define STATISTICS (UNQUEUED + 1)

/* Of one subject and figure. Amounts are nanoseconds in an average frame. */
struct ledger {
    struct change changes[STATISTICS];
    double accounted[STATISTICS];           /* the increase of the parts that were blamed or excused */
    const struct subject *lead[STATISTICS]; /* the part with the greatest other increase */
};

struct judge {
    struct check *check;
    enum figure figure;
    double probability, smallest_ns, frame_ns;
    double excused_kernels[STATISTICS];
    struct ledger *ledgers; /* by subject */
};

static double increase_of(const struct change *change)
{
    return (fmax(change->current, 0) - fmax(change->baseline, 0)) * change->share; /* NaN counts as 0 */
}

static double open_increase(const struct judge *judge, const struct subject *subject, enum statistic statistic)
{
    const struct ledger *ledger = &judge->ledgers[subject->index];
    return increase_of(&ledger->changes[statistic]) - ledger->accounted[statistic];
}

static void measure(const struct judge *judge, const struct subject *subject, enum figure figure,
                    struct change *changes)
{
    for (enum statistic statistic = 0; statistic < STATISTICS; statistic++)
        changes[statistic] = change_of(&judge->check->compared, subject, figure, statistic,
                                       judge->probability / (statistic == FAST_FRAMES ? 1 : CAUTION_WITH_MEANS));
}

static enum verdict weigh(const struct judge *judge, const struct subject *subject, const struct change *change,
                          double accounted)
{
    double expected = change->baseline + accounted / change->share;
    if (isnan(change->noise) || fabs(change->current - expected) < judge->smallest_ns)
        return STEADY;
    double bar = 1 + fmax(subject->threshold, change->noise);
    if (change->current > expected * bar)
        return REGRESSED;
    if (change->current > expected * (1 + subject->threshold))
        return WITHIN_NOISE;
    return change->current * bar < change->baseline ? IMPROVED : STEADY;
}

static bool may_be_past_threshold(const struct judge *judge, const struct subject *subject, const struct change *change,
                                  double accounted)
{
    double expected = change->baseline + accounted / change->share, most = change->current * (1 + change->doubt);
    return most > expected * (1 + subject->threshold) && most - expected >= judge->smallest_ns;
}

static struct finding finding_of(const struct subject *subject, enum figure figure, enum statistic statistic,
                                 const struct change *changes, enum verdict verdict)
{
    const struct change *change = &changes[statistic];
    return (struct finding){verdict,
                            subject,
                            figure,
                            statistic,
                            change->baseline,
                            change->current,
                            .noise = change->noise,
                            .doubt = change->doubt};
}

/* Runs that were not made in turn may have met a busier machine. That shows as time queued for a core. */
static bool was_only_queued(const struct judge *judge, const struct subject *subject, const struct change *changes)
{
    const struct change *unqueued = &changes[UNQUEUED];
    return !judge->check->compared.is_interleaved &&
           unqueued->current <= unqueued->baseline * (1 + subject->threshold) &&
           increase_of(&changes[MEAN]) - increase_of(unqueued) > increase_of(&changes[FAST_FRAMES]) / 2;
}

/* By the fast frames; or by a mean if that alone regressed, as when only some frames are slower, or when every frame
 * is long enough to lose its core. */
static struct finding assess(const struct judge *judge, const struct subject *subject, enum figure figure,
                             const struct change *changes, const double *accounted)
{
    double excused[STATISTICS];
    struct change waits[STATISTICS];
    if (subject->kind != KERNEL)
        measure(judge, subject, SYNC_TIME, waits);
    enum verdict verdicts[STATISTICS];
    bool is_in_doubt = !isnan(changes[FAST_FRAMES].noise);
    for (enum statistic statistic = 0; statistic < STATISTICS; statistic++) {
        /* An excused kernel excuses the GPU time that holds it, and the waiting for it. */
        excused[statistic] = subject->kind == KERNEL ? 0 : judge->excused_kernels[statistic];
        if (subject->kind != KERNEL && figure != GPU_TIME)
            excused[statistic] = fmin(excused[statistic], increase_of(&waits[statistic]));
        double allowed = fmax(accounted[statistic], fmax(excused[statistic], 0));
        verdicts[statistic] = weigh(judge, subject, &changes[statistic], allowed);
        if (statistic != MEAN && !isnan(changes[statistic].noise))
            is_in_doubt &= may_be_past_threshold(judge, subject, &changes[statistic], allowed);
    }
    bool was_queued = was_only_queued(judge, subject, changes);
    if (verdicts[FAST_FRAMES] == REGRESSED && was_queued)
        verdicts[FAST_FRAMES] = WITHIN_NOISE;
    enum statistic chosen = verdicts[FAST_FRAMES] == REGRESSED ? FAST_FRAMES
                            : verdicts[MEAN] == REGRESSED      ? MEAN
                            : verdicts[UNQUEUED] == REGRESSED  ? UNQUEUED
                                                               : FAST_FRAMES;
    struct finding finding = finding_of(subject, figure, chosen, changes, verdicts[chosen]);
    finding.waits_for_gpu = subject->kind != KERNEL && figure != GPU_TIME && finding.verdict == REGRESSED &&
                            increase_of(&waits[chosen]) > increase_of(&changes[chosen]) / 2;
    finding.is_in_doubt =
        is_in_doubt && !was_queued && finding.verdict != REGRESSED && !(subject->exempt & BIT(figure));
    if (subject->exempt & BIT(figure))
        finding.verdict = finding.verdict == REGRESSED ? EXEMPT : STEADY;
    return finding;
}

/* A whole is surely slower, and no part by itself: names the innermost part that holds most of the increase. That may
 * be a new zone, or one that is too noisy alone. */
static struct finding blame_within(const struct judge *judge, struct finding finding)
{
    const struct subject *whole = finding.subject, *culprit = whole;
    enum statistic statistic = finding.statistic;
    double half = open_increase(judge, whole, statistic) / 2;
    for (const struct subject *part;
         (part = judge->ledgers[culprit->index].lead[statistic]) && open_increase(judge, part, statistic) > half;)
        culprit = part;
    if (culprit == whole)
        return finding;
    finding = finding_of(culprit, finding.figure, statistic, judge->ledgers[culprit->index].changes, finding.verdict);
    finding.slowed = whole;
    return finding;
}

static void add_finding(struct judge *judge, struct finding finding)
{
    bool is_headline = finding.subject->kind == FRAME && finding.figure == TIME;
    finding.verdict = is_headline && finding.is_in_doubt ? UNDECIDED : finding.verdict;
    judge->check->wants_more |=
        finding.is_in_doubt && (finding.verdict != STEADY || finding.baseline > LARGE_SHARE_OF_FRAME * judge->frame_ns);
    finding.waits = finding.verdict == REGRESSED && finding.figure != GPU_TIME &&
                    change_is_waiting(&judge->check->compared, finding.subject);
    if (finding.verdict != STEADY || (is_headline && !isnan(finding.noise)))
        *array_push(&judge->check->findings) = finding;
}

static void judge_self_time(struct judge *judge, const struct subject *zone)
{
    struct change changes[STATISTICS];
    measure(judge, zone, SELF_TIME, changes);
    struct finding finding = assess(judge, zone, SELF_TIME, changes, (double[STATISTICS]){0});
    add_finding(judge, finding);
    bool is_settled = finding.verdict == REGRESSED || zone->exempt & BIT(SELF_TIME);
    for (enum statistic statistic = 0; is_settled && statistic < STATISTICS; statistic++)
        judge->ledgers[zone->index].accounted[statistic] += fmax(0, increase_of(&changes[statistic]));
}

static void pass_to_whole(struct judge *judge, const struct subject *subject, bool is_settled)
{
    struct ledger *own = &judge->ledgers[subject->index];
    for (enum statistic statistic = 0; statistic < STATISTICS; statistic++) {
        if (is_settled)
            own->accounted[statistic] = fmax(own->accounted[statistic], increase_of(&own->changes[statistic]));
        if (!subject->whole)
            continue;
        struct ledger *outer = &judge->ledgers[subject->whole->index];
        outer->accounted[statistic] += own->accounted[statistic];
        const struct subject **lead = &outer->lead[statistic];
        if (!*lead || open_increase(judge, subject, statistic) > open_increase(judge, *lead, statistic))
            *lead = subject;
    }
}

static bool has_own_terms(const struct judge *judge, const struct subject *subject, const struct subject *whole)
{
    return subject->exempt & BIT(judge->figure) || (whole && subject->threshold > whole->threshold);
}

static void judge_subject(struct judge *judge, const struct subject *subject)
{
    struct ledger *ledger = &judge->ledgers[subject->index];
    /* The time of a child that vanished may only have become its parent's own. */
    if (judge->figure == TIME && subject->has_children && !subject->lost_a_child)
        judge_self_time(judge, subject);
    if (subject->kind == FRAME && judge->figure == TIME && check_judges_program(judge->check)) {
        judge->check->accounted_ns = ledger->accounted[FAST_FRAMES];
        return;
    }
    if (subject->wraps_frames)
        return;
    measure(judge, subject, judge->figure, ledger->changes);
    struct finding finding = assess(judge, subject, judge->figure, ledger->changes, ledger->accounted);
    bool is_blamed = finding.verdict == REGRESSED;
    if (is_blamed)
        add_finding(judge, blame_within(judge, finding));
    else if (finding.verdict == EXEMPT || !subject->has_children)
        add_finding(judge, finding);
    pass_to_whole(judge, subject, is_blamed || has_own_terms(judge, subject, subject->whole));
}

static bool is_judged(const struct check *check, const struct subject *subject, enum figure figure)
{
    /* One collection more or less is chance. */
    return subject->kind < PROGRAM && !name_means(subject->name, MEANS_COLLECTION) &&
           figures_of_kind[subject->kind] & BIT(figure) && (subject->is_per_frame || check->compares_totals);
}

static void judge_kernels(struct judge *judge)
{
    list_each (kernel, &judge->check->compared.subjects) {
        if (kernel->kind != KERNEL || !is_judged(judge->check, kernel, TIME))
            continue;
        judge_subject(judge, kernel);
        if (!kernel->is_per_frame || !has_own_terms(judge, kernel, frame_of(&judge->check->compared)))
            continue;
        for (enum statistic statistic = 0; statistic < STATISTICS; statistic++)
            judge->excused_kernels[statistic] +=
                fmax(0, increase_of(&judge->ledgers[kernel->index].changes[statistic]));
    }
}

static void judge_zones(struct judge *judge, enum figure figure)
{
    struct check *check = judge->check;
    judge->figure = figure;
    memset(judge->ledgers, 0, check->compared.subjects.count * sizeof *judge->ledgers);
    for (size_t index = check->compared.subjects.count; index--;) {
        const struct subject *subject = check->compared.subjects.items[index];
        if (subject->kind <= ZONE && is_judged(check, subject, figure))
            judge_subject(judge, subject);
    }
}

/* Those that are big enough to fail at all. The more are tested, the wider each one's margin has to be. */
static size_t count_tests(const struct judge *judge)
{
    size_t tests = 0;
    list_each (each, &judge->check->compared.subjects) {
        for (enum figure figure = 0; figure < FIRST_COUNT; figure++) {
            struct sample sample;
            if (is_judged(judge->check, each, figure) && (figure != SELF_TIME || each->has_children) &&
                subject_time(each, judge->check->compared.runs[CURRENT].items, figure, &sample) &&
                sample.median >= judge->smallest_ns)
                tests += STATISTICS - !!isnan(sample.unqueued);
        }
    }
    return MAX(tests, STATISTICS - 1);
}

void times_compare(struct check *check)
{
    struct judge judge = {.check = check, .figure = TIME, .probability = check_risk(check)};
    struct change frame = change_of(&check->compared, frame_of(&check->compared), TIME, FAST_FRAMES, judge.probability);
    judge.frame_ns = isnan(frame.baseline) ? check->compared.runs[BASELINE].items->duration_ns : frame.baseline;
    judge.smallest_ns = fmax(SMALLEST_NS, SMALLEST_SHARE_OF_FRAME * judge.frame_ns);
    judge.probability /= (double)count_tests(&judge);
    judge.ledgers = memory_new(check->compared.subjects.count * sizeof *judge.ledgers);
    judge_kernels(&judge);
    judge_zones(&judge, TIME);
    judge_zones(&judge, GPU_TIME);
    free(judge.ledgers);
}
