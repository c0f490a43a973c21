/* The figures of one row of a report. */
#include "sinks/compare/comparison.h"

#include "core/meanings.h"

#define FEWEST_CALLS 5    /* whose deviation says something about noise */
#define FEWEST_SAMPLES 50 /* of a zone, to estimate how much of it was queued */

const struct figure_names figure_names[FIGURES] = {
    [TIME] = {"time", "time"},
    [SELF_TIME] = {"self_time", "self time"},
    [GPU_TIME] = {"gpu_time", "GPU time"},
    [CPU_TIME] = {"cpu_time", "CPU time"},
    [LAUNCHES] = {"launches", "launches"},
    [SYNCS] = {"syncs", "synchronisations"},
    [COPIES] = {"copies", "copies"},
    [COPY_BYTES] = {"copy_bytes", "bytes copied"},
    [ALLOCATIONS] = {"allocations", "allocations"},
    [CALLS] = {"calls", "calls"},
    [PEAK_MEMORY] = {"peak_memory", "peak memory"},
    [MEMORY_GROWTH] = {"memory_growth", "memory growth a step"},
};

const unsigned figures_of_kind[SUBJECT_KINDS] = {
    [FRAME] = (ALL_TIMES | ALL_COUNTS) & ~BIT(SELF_TIME) & ~BIT(CPU_TIME) & ~BIT(CALLS),
    [ZONE] = (ALL_TIMES | ALL_COUNTS) & ~BIT(CPU_TIME),
    [KERNEL] = BIT(TIME) | BIT(CALLS),
    [CUDA_CALL] = BIT(CALLS),
    [PROGRAM] = BIT(TIME) | BIT(CPU_TIME) | ALL_SIZES,
    [FUNCTION] = BIT(TIME) | BIT(CPU_TIME),
};

static struct spread spread_of(const struct report_spread *times)
{
    return (struct spread){amount(times->n),   amount(times->p10), amount(times->p50),
                           amount(times->p75), amount(times->p95), amount(times->mean)};
}

static struct measure *measure_new(struct arena *arena)
{
    struct measure *measure = arena_allocate(arena, sizeof *measure);
    measure->std_ns = NAN;
    for (enum figure figure = 0; figure < MEASURED_FIGURES; figure++)
        measure->totals[figure] = NAN;
    for (size_t index = 0; index < COUNT_OF(measure->counts); index++)
        measure->counts[index] = NAN;
    return measure;
}

/* `frames` is unknown for a row that ran outside them. */
static struct measure *measure_of_time(struct arena *arena, const struct report_durations *time, double frames,
                                       const struct report_spread *per_frame)
{
    struct measure *measure = measure_new(arena);
    measure->totals[TIME] = time->total_ns;
    measure->std_ns = time->std_ns;
    measure->is_framed = !isnan(frames);
    measure->frames = amount(frames);
    measure->spreads[TIME] = spread_of(per_frame);
    return measure;
}

static void set_count(struct measure *measure, enum figure figure, double total, double per_frame)
{
    measure->totals[figure] = total;
    measure->counts[figure - FIRST_COUNT] = per_frame;
}

static void set_time(struct measure *measure, enum figure figure, double total, const struct report_spread *per_frame)
{
    measure->totals[figure] = total;
    measure->spreads[MIN(figure, FIRST_COUNT)] = spread_of(per_frame);
}

static void set_cuda(struct measure *measure, const struct report_cuda *total, const struct report_cuda_per_frame *each)
{
    set_time(measure, GPU_TIME, total->gpu_ns, &each->gpu_ns);
    set_time(measure, SYNC_TIME, total->sync_ns, &each->sync_ns);
    set_count(measure, LAUNCHES, total->launches, each->launches);
    set_count(measure, SYNCS, total->syncs, each->syncs);
    set_count(measure, COPIES, total->copies, each->copies);
    set_count(measure, COPY_BYTES, total->copy_bytes, each->copy_bytes);
    set_count(measure, ALLOCATIONS, total->allocations, each->allocations);
}

struct measure *measure_of_frames(struct arena *arena, const struct report_data *report)
{
    const struct report_frames *frames = &report->frames;
    const struct report_each_frame *each = &frames->per_frame;
    struct measure *measure = measure_of_time(arena, &frames->time, each->frames, &each->total_ns);
    set_cuda(measure, &frames->cuda, &each->cuda);
    if (strcmp(frames->source, "run") != 0 && report->summary.steady_ns > 0)
        measure->totals[QUEUED_TIME] =
            frames->time.total_ns * report->summary.steady_queued_ns / report->summary.steady_ns;
    return measure;
}

struct measure *measure_of_zone(struct arena *arena, const struct report_zone *zone)
{
    const struct report_zone_per_frame *each = &zone->per_frame;
    struct measure *measure = measure_of_time(arena, &zone->time, each->own.frames, &each->own.total_ns);
    set_count(measure, CALLS, zone->calls, each->own.calls);
    set_time(measure, SELF_TIME, zone->self_ns, &each->self_ns);
    set_cuda(measure, &zone->cuda, &each->cuda);
    measure->totals[BLOCKED_TIME] = zone->sampled.wait_ns;
    measure->totals[SPIN_TIME] = zone->spin_ns;
    /* The same, until the zones inside are taken off. */
    measure->totals[QUEUED_TIME] = measure->totals[SELF_QUEUED_TIME] = zone->sampled.runnable_ns;
    return measure;
}

struct measure *measure_of_calls(struct arena *arena, const struct report_calls *calls)
{
    struct measure *measure = measure_of_time(arena, &calls->time, calls->per_frame.frames, &calls->per_frame.total_ns);
    set_count(measure, CALLS, calls->calls, calls->per_frame.calls);
    measure->totals[FAILURES] = calls->failures;
    return measure;
}

struct measure *measure_of_function(struct arena *arena, double self_ns, enum figure own, double own_ns)
{
    struct measure *measure = measure_new(arena);
    measure->totals[SELF_TIME] = self_ns;
    measure->totals[TIME] = measure->totals[own] = own_ns;
    return measure;
}

/* A thread that waits by spinning, as MPI's calls do, takes more CPU time whenever another has lost its core. */
static double spinning_ns(const struct report_data *report)
{
    double ns = amount(report->sampling.spin_ns);
    list_each (zone, &report->zones) {
        size_t calls = 0;
        list_each (name, &zone->path)
            calls += name_means(name, MEANS_MPI);
        if (calls == 1 && name_means(zone->path.items[zone->path.count - 1], MEANS_MPI))
            ns += amount(zone->sampled.cpu_ns - zone->spin_ns);
    }
    return ns;
}

struct measure *measure_of_program(struct arena *arena, const struct report_data *report, double duration_ns)
{
    if (!(report->sampling.rate_hz > 0))
        return NULL;
    struct measure *measure = measure_new(arena);
    /* The kernel's count is exact, but lacks processes that nobody waited for. */
    double cpu_ns = fmax(report->run.usage.cpu_ns, report->sampling.times.cpu_ns);
    measure->totals[TIME] = fmax(1, duration_ns - amount(report->summary.queued_ns) - amount(report->summary.idle_ns));
    measure->totals[CPU_TIME] = fmax(1, cpu_ns - spinning_ns(report));
    measure->totals[PEAK_MEMORY] = report->run.usage.peak_bytes;
    for (size_t index = 0; !report->run.usage.exists && index < report->memory.host.count; index++)
        measure->totals[PEAK_MEMORY] =
            fmax(measure->totals[PEAK_MEMORY], report->memory.host.items[index]->levels.peak_bytes);
    measure->totals[MEMORY_GROWTH] = report->memory.job.growth_per_frame_bytes;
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
    for (enum figure figure = FIRST_COUNT; figure <= CALLS; figure++) {
        double *count = &into->counts[figure - FIRST_COUNT], added = other->counts[figure - FIRST_COUNT];
        *count = added > 0 ? sum_of_known(*count, added)
                           : fmax(sum_of_known(*count, added), round(into->totals[figure] / fmax(into->frames, 1)));
    }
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
    double samples = total * run->rate_hz / NS_PER_SECOND;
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
