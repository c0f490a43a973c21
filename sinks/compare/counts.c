/* Judges what is the same on every machine: counts, and which zones and kernels there are. */
#include "core/meanings.h"
#include "sinks/compare/check.h"
#include "sinks/compare/statistics.h"

static double count_over_runs(const struct check *check, const struct subject *subject, enum side side,
                              enum figure figure, double quantile)
{
    numbers counts = {0};
    array_each (run, &check->compared.runs[side])
        numbers_add(&counts, subject_count(&check->compared, subject, run, figure));
    double result = numbers_quantile(&counts, quantile);
    array_free(&counts);
    return result;
}

/* A count that the baseline itself reached in some run is no increase. */
static struct finding compare_count(const struct check *check, const struct subject *subject, enum figure figure)
{
    return (struct finding){.verdict = subject->exempt & BIT(figure) ? EXEMPT : REGRESSED,
                            .subject = subject,
                            .figure = figure,
                            .statistic = MEDIAN,
                            .baseline = count_over_runs(check, subject, BASELINE, figure, 1),
                            .current = count_over_runs(check, subject, CURRENT, figure, 0.5),
                            .noise = NAN};
}

static bool is_compared(const struct check *check, const struct subject *subject)
{
    return !subject->wraps_frames && (subject->is_per_frame || check->compares_totals);
}

static bool is_new(const struct check *check, const struct subject *subject)
{
    array_each (run, &check->compared.runs[BASELINE]) {
        if (measure_in(run, subject))
            return false;
    }
    return true;
}

/* A new zone may only have been drawn around calls that were there before, so it counts if its whole grew. */
static bool adds_to_known_whole(const struct check *check, const struct subject *subject, enum figure figure)
{
    while (subject && is_new(check, subject))
        subject = subject->whole;
    if (!subject || subject->wraps_frames)
        return false;
    struct finding known = compare_count(check, subject, figure);
    return known.current > known.baseline;
}

/* A zone's counts include its children's, so it is blamed only for an increase beyond theirs. */
static void compare_zones(struct check *check, enum figure figure)
{
    double *in_parts = memory_new(check->compared.subjects.count * sizeof *in_parts);
    for (size_t index = check->compared.subjects.count; index--;) {
        const struct subject *subject = check->compared.subjects.items[index];
        if (!(figures_of_kind[subject->kind] & BIT(figure)) || !is_compared(check, subject))
            continue;
        struct finding finding = compare_count(check, subject, figure);
        double increase = finding.current - finding.baseline;
        if (increase > in_parts[index] && adds_to_known_whole(check, subject, figure))
            *array_push(&check->findings) = finding;
        if (increase > 0 && subject->whole)
            in_parts[subject->whole->index] += increase;
        if (subject->kind == FRAME && finding.current < count_over_runs(check, subject, BASELINE, figure, 0)) {
            finding.verdict = IMPROVED;
            *array_push(&check->findings) = finding;
        }
    }
    free(in_parts);
}

static bool has_regressed(const struct check *check, unsigned figures)
{
    array_each (finding, &check->findings) {
        if (finding->verdict == REGRESSED && figures & BIT(finding->figure))
            return true;
    }
    return false;
}

static bool launches_more(const struct check *check)
{
    struct finding launches = compare_count(check, frame_of(&check->compared), LAUNCHES);
    return launches.current > launches.baseline;
}

/* Kernels and CUDA calls say what a zone does more of. With no more launches, a kernel that runs more often is in a
 * graph, which no other count shows. */
static void compare_calls(struct check *check)
{
    bool explains = has_regressed(check, ALL_COUNTS), is_counted_by_zone = launches_more(check);
    list_each (subject, &check->compared.subjects) {
        if ((subject->kind != KERNEL && subject->kind != CUDA_CALL) || !is_compared(check, subject))
            continue;
        struct finding finding = compare_count(check, subject, CALLS);
        bool gates = subject->kind == KERNEL && subject->is_per_frame && !is_counted_by_zone && !is_new(check, subject);
        if (!gates)
            finding.verdict = RELATED;
        if (finding.current > finding.baseline && (gates || explains))
            *array_push(&check->findings) = finding;
    }
}

static bool has_vanished(const struct check *check, const struct subject *subject)
{
    return subject && subject_presence(&check->compared, subject, BASELINE) == check->compared.runs[BASELINE].count &&
           !subject_presence(&check->compared, subject, CURRENT);
}

/* Libraries pick their kernels by the hardware, and builds rename them, so only a zone's going fails the check. */
static void find_vanished(struct check *check)
{
    bool has_unexcused = false;
    list_each (subject, &check->compared.subjects) {
        if (subject->kind >= CUDA_CALL || name_means(subject->name, MEANS_COLLECTION) ||
            !has_vanished(check, subject) || has_vanished(check, subject->parent))
            continue;
        if (subject->parent)
            subject->parent->lost_a_child = true;
        bool is_exempt = subject->exempt & VANISHING;
        bool fails =
            subject->kind == ZONE && strcmp(subject->name, FOLDED_TEXT) != 0 && !check->allows_vanished && !is_exempt;
        has_unexcused |= !fails && !is_exempt;
        *array_push(&check->findings) =
            (struct finding){.verdict = fails ? VANISHED : GONE,
                             .subject = subject,
                             .figure = CALLS,
                             .statistic = MEDIAN,
                             .baseline = count_over_runs(check, subject, BASELINE, CALLS, 0.5),
                             .current = NAN,
                             .noise = NAN};
    }
    if (has_unexcused)
        check_warn(check, "What is marked as gone is only in the baseline, so it was not compared.");
}

void counts_compare(struct check *check)
{
    for (enum figure figure = FIRST_COUNT; figure < CALLS; figure++)
        compare_zones(check, figure);
    compare_calls(check);
    find_vanished(check);
}
