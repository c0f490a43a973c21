/* Judges a program as a whole, by figures that other work on the machine hardly changes. Its time on the CPU shows more
 * work. Its length without queueing for a core also shows a new wait, or lost parallelism. */
#include "sinks/compare/check.h"

#include "sinks/compare/causes.h"

#define LEAST_CPU_SHARE 0.25 /* of the length: a program that mostly sleeps is not failed for a trifle of work */
#define SMALLEST_BYTES (4.0 * MIB)
#define GROWTH_SCATTER 0.5
#define SAME_INCREASE 1.5
#define MOST_PAIRS_FOR_BLAME 40

static struct finding weigh(struct check *check, const struct subject *subject, enum figure figure, double threshold,
                            double excused)
{
    struct change change = change_of(&check->compared, subject, figure, FAST_FRAMES, check_risk(check) / 2);
    struct finding finding = {STEADY,         subject,      figure,      .baseline = change.baseline,
                              change.current, change.noise, change.doubt};
    double ratio = (change.current - excused) / change.baseline;
    if (isnan(change.noise))
        return finding;
    bool is_slower = ratio > 1 + fmax(threshold, change.noise);
    if (subject->exempt & BIT(figure)) {
        finding.verdict = is_slower ? EXEMPT : STEADY;
        return finding;
    }
    bool is_headline =
        subject->kind == PROGRAM && (figure == PEAK_MEMORY ? ratio > 1 + threshold : check_judges_program(check));
    /* One that is surely slower may still be within the threshold. */
    check->wants_more |=
        ratio * (1 + change.doubt) > 1 + threshold && !(is_slower && ratio / (1 + change.doubt) > 1 + threshold);
    if (is_slower)
        finding.verdict = REGRESSED;
    else if (ratio * (1 + change.doubt) > 1 + threshold)
        finding.verdict = is_headline ? UNDECIDED : WITHIN_NOISE;
    else if (ratio * (1 + fmax(threshold, change.noise)) < 1 && !(excused > 0))
        finding.verdict = IMPROVED;
    return finding;
}

/* A function that a budget names has its own terms. Returns the increase that the whole need not answer for. */
static double judge_functions(struct check *check, enum figure figure, bool adds_findings)
{
    double excused = 0;
    list_each (function, &check->compared.subjects) {
        if (function->kind != FUNCTION || !(function->exempt & BIT(figure) || function->has_own_threshold))
            continue;
        struct finding finding = weigh(check, function, figure, function->threshold, 0);
        if (adds_findings && finding.verdict != STEADY)
            *array_push(&check->findings) = finding;
        if (function->exempt & BIT(figure) || function->threshold > program_of(&check->compared)->threshold ||
            finding.verdict == REGRESSED)
            excused += fmax(0, fmax(finding.current, 0) - fmax(finding.baseline, 0));
    }
    return excused;
}

static double increase_of(const struct finding *finding)
{
    return finding->current - finding->baseline;
}

static double baseline_of(const struct check *check, enum figure figure)
{
    return change_of(&check->compared, program_of(&check->compared), figure, FAST_FRAMES, check_risk(check)).baseline;
}

/* To say where a run got slower may take more pairs than to see that it did. */
static bool knows_whom_to_blame(const struct comparison *comparison, double increase_ns)
{
    cause_list causes = causes_find(comparison, true);
    bool knows = causes.count && causes.items[0].after - causes.items[0].before > increase_ns / 2;
    array_free(&causes);
    return knows || comparison->runs[CURRENT].count >= MOST_PAIRS_FOR_BLAME;
}

static void judge_times(struct check *check, double excused_cpu_ns, double excused_ns)
{
    const struct subject *program = program_of(&check->compared);
    double scale = check->compared.shared_a_core
                       ? 1
                       : fmax(1, LEAST_CPU_SHARE * baseline_of(check, TIME) / baseline_of(check, CPU_TIME));
    struct finding cpu = weigh(check, program, CPU_TIME, scale * program->threshold, excused_cpu_ns);
    *array_push(&check->findings) = cpu;
    struct finding length = {.verdict = STEADY};
    if (!check->compared.shared_a_core) {
        length = weigh(check, program, TIME, program->threshold, excused_ns);
        if (cpu.verdict == REGRESSED && increase_of(&length) < SAME_INCREASE * increase_of(&cpu))
            length.verdict = STEADY; /* it is the same problem */
        *array_push(&check->findings) = length;
    }
    const struct finding *failure = length.verdict == REGRESSED ? &length : cpu.verdict == REGRESSED ? &cpu : NULL;
    check->wants_culprit = failure && !knows_whom_to_blame(&check->compared, increase_of(failure));
}

/* Growth is often nil on one side, so it has no ratio. The sides must lie well apart. */
static void judge_growth(struct check *check)
{
    const struct subject *program = program_of(&check->compared);
    double most_before = 0, least_after = INFINITY;
    each_run(run, &check->compared)
    {
        double bytes = total_in(run, program, MEMORY_GROWTH);
        if (isnan(bytes))
            return;
        most_before = side == BASELINE ? fmax(most_before, bytes) : most_before;
        least_after = side == CURRENT ? fmin(least_after, bytes) : least_after;
    }
    if (least_after > most_before * (1 + fmax(program->threshold, GROWTH_SCATTER)))
        *array_push(&check->findings) = (struct finding){program->exempt & BIT(MEMORY_GROWTH) ? EXEMPT : REGRESSED,
                                                         program,
                                                         MEMORY_GROWTH,
                                                         .baseline = most_before,
                                                         least_after,
                                                         .noise = NAN};
}

/* An optimizer's steps are frames by default. What they miss, such as work in other processes, the whole still shows.
 */
static bool is_judged_beside_frames(const struct check *check)
{
    const struct run *first = check->compared.runs[CURRENT].items;
    bool is_judged = !(frame_of(&check->compared)->exempt & BIT(TIME));
    each_run(run, &check->compared)
    {
        is_judged &= run->has_adopted_frames && run->frames == first->frames;
    }
    array_each (finding, &check->findings) /* or one slowdown would be two problems */
        is_judged &= finding->figure >= FIRST_COUNT || (finding->verdict != REGRESSED && finding->verdict != EXEMPT);
    return is_judged;
}

void program_compare(struct check *check)
{
    const struct subject *program = program_of(&check->compared);
    if (!check->compared.has_programs)
        return;
    double excused_cpu_ns = check->accounted_ns + judge_functions(check, CPU_TIME, false);
    double excused_ns = check->accounted_ns + judge_functions(check, TIME, true);
    if (check_judges_program(check) || is_judged_beside_frames(check))
        judge_times(check, excused_cpu_ns, excused_ns);
    double threshold = fmax(program->threshold, SMALLEST_BYTES / baseline_of(check, PEAK_MEMORY));
    struct finding memory = weigh(check, program, PEAK_MEMORY, threshold, 0);
    if (memory.verdict != STEADY)
        *array_push(&check->findings) = memory;
    judge_growth(check);
}
