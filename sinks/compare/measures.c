/* The figures of one row of a report. */
#include "sinks/compare/comparison.h"

#define FEWEST_CALLS 5    /* whose deviation says something about noise */
#define FEWEST_SAMPLES 50 /* of a zone, to estimate how much of it was queued */

const struct figure_names figure_names[MEASURED_FIGURES] = {
    [TIME] = {"total_ns", "time", "time"},
    [SELF_TIME] = {"self_ns", "self_time", "self time"},
    [GPU_TIME] = {"gpu_ns", "gpu_time", "GPU time"},
    [LAUNCHES] = {"launches", "launches", "launches"},
    [SYNCS] = {"syncs", "syncs", "synchronisations"},
    [COPIES] = {"copies", "copies", "copies"},
    [COPY_BYTES] = {"copy_bytes", "copy_bytes", "bytes copied"},
    [ALLOCATIONS] = {"allocations", "allocations", "allocations"},
    [CALLS] = {"calls", "calls", "calls"},
    [SYNC_TIME] = {.in_report = "sync_ns"},
    [BLOCKED_TIME] = {.in_report = "wait_ns"},
    [SPIN_TIME] = {.in_report = "spin_ns"},
    [QUEUED_TIME] = {.in_report = "runnable_ns"},
    [SELF_QUEUED_TIME] = {.in_report = "runnable_ns"}, /* until the zones inside are taken off */
    [FAILURES] = {.in_report = "failures"},
};

const unsigned figures_of_kind[SUBJECT_KINDS] = {
    [FRAME] = (ALL_TIMES | ALL_COUNTS) & ~BIT(SELF_TIME) & ~BIT(CALLS),
    [ZONE] = ALL_TIMES | ALL_COUNTS,
    [KERNEL] = BIT(TIME) | BIT(CALLS),
    [CUDA_CALL] = BIT(CALLS),
};

/* Only the figures that the gate judges have been vetted. */
static double figure_of(const json_t *object, const char *key)
{
    double figure = field_number(object, key);
    return figure >= 0 && figure <= 0x1p64 ? figure : NAN;
}

static struct spread spread_of(const json_t *times)
{
    return (struct spread){fmax(0, figure_of(times, "n")),   fmax(0, figure_of(times, "p10")),
                           fmax(0, figure_of(times, "p50")), fmax(0, figure_of(times, "p75")),
                           fmax(0, figure_of(times, "p95")), fmax(0, figure_of(times, "mean"))};
}

struct measure *measure_read(const json_t *row)
{
    const json_t *per_frame = json_object_get(row, "per_frame");
    struct measure *measure = memory_new(sizeof *measure);
    measure->std_ns = figure_of(row, "std_ns");
    measure->is_framed = json_is_object(per_frame);
    measure->frames = field_amount(per_frame, "frames");
    for (enum figure figure = 0; figure < MEASURED_FIGURES; figure++) {
        const char *key = figure_names[figure].in_report;
        measure->totals[figure] = figure_of(row, key);
        if (figure < FIRST_COUNT || figure == SYNC_TIME)
            measure->spreads[MIN(figure, FIRST_COUNT)] = spread_of(json_object_get(per_frame, key));
        else if (figure < FIGURES)
            measure->counts[figure - FIRST_COUNT] = figure_of(per_frame, key);
    }
    return measure;
}

static double sum_of_known(double one, double other)
{
    return isnan(one) ? other : isnan(other) ? one : one + other;
}

/* Right for two times that are both in every frame, and their weighted mean for two that never share one. */
static void merge_spread(struct spread *sum, const struct spread *other, double all_frames)
{
    double frames = fmin(sum->frames + other->frames, all_frames);
    double own = sum->frames / fmax(frames, 1), added = other->frames / fmax(frames, 1);
    *sum = (struct spread){frames,
                           own * sum->p10 + added * other->p10,
                           own * sum->p50 + added * other->p50,
                           own * sum->p75 + added * other->p75,
                           own * sum->p95 + added * other->p95,
                           own * sum->mean + added * other->mean};
}

void measure_merge(struct measure **sum, struct measure *other)
{
    struct measure *into = *sum;
    if (!into || !other) {
        *sum = into ? into : other;
        return;
    }
    into->std_ns = NAN;
    into->is_framed |= other->is_framed;
    into->frames = fmax(into->frames, other->frames);
    for (enum figure figure = 0; figure < MEASURED_FIGURES; figure++)
        into->totals[figure] = sum_of_known(into->totals[figure], other->totals[figure]);
    for (size_t index = 0; index < COUNT_OF(into->spreads); index++)
        merge_spread(&into->spreads[index], &other->spreads[index], into->frames);
    /* Rows that each ran in one frame all have a median of 0, so the mean has to stand in for that of their sum. */
    for (enum figure figure = FIRST_COUNT; figure < FIGURES; figure++) {
        double *count = &into->counts[figure - FIRST_COUNT], added = other->counts[figure - FIRST_COUNT];
        *count = added > 0 ? sum_of_known(*count, added)
                           : fmax(sum_of_known(*count, added), round(into->totals[figure] / fmax(into->frames, 1)));
    }
    free(other);
}

size_t subject_presence(const struct comparison *comparison, const struct subject *subject, enum side side)
{
    size_t present = 0;
    array_each (run, &comparison->runs[side])
        present += subject->kind == FRAME || total_in(run, subject, CALLS) > 0;
    return present;
}

double subject_count(const struct comparison *comparison, const struct subject *subject, const struct run *run,
                     enum figure figure)
{
    const struct measure *measure = measure_in(run, subject);
    if (measure && !subject->is_per_frame)
        return measure->totals[figure];
    if (measure && measure->is_framed)
        return measure->counts[figure - FIRST_COUNT];
    return figure == CALLS || !isnan(total_in(run, frame_of(comparison), figure)) ? 0 : NAN;
}

bool subject_time(const struct subject *subject, const struct run *run, enum figure figure, struct sample *sample)
{
    const struct measure *measure = measure_in(run, subject);
    if (!measure)
        return false;
    double total = fmax(0, measure->totals[figure]), calls = measure->totals[CALLS];
    double scatter = calls >= FEWEST_CALLS ? measure->std_ns * calls / total : NAN;
    double queued = figure <= SELF_TIME ? measure->totals[figure == TIME ? QUEUED_TIME : SELF_QUEUED_TIME] : NAN;
    double samples = total * field_amount(run->report, "rate_hz") / NS_PER_SECOND;
    double unqueued = total > queued && samples >= FEWEST_SAMPLES ? 1 - fmax(0, queued) / total : NAN;
    if (!subject->is_per_frame) {
        *sample = (struct sample){total, total, total, total, total, total * unqueued, 1, 1, scatter};
        return total > 0;
    }
    const struct spread *spread = &measure->spreads[MIN(figure, FIRST_COUNT)];
    double share = spread->frames / fmax(spread->frames, measure->frames);
    /* At least a nanosecond, since they are compared by their logarithms. */
    *sample = (struct sample){.fast = fmax(1, spread->p10),
                              .median = fmax(1, spread->p50),
                              .upper_quartile = fmax(1, spread->p75),
                              .p95 = fmax(1, spread->p95),
                              .mean = fmax(1, spread->mean * share),
                              .frames = spread->frames,
                              .share = share,
                              .scatter = scatter};
    sample->unqueued = sample->mean * unqueued;
    return spread->frames >= 1;
}
