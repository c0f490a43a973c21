/* Findings on what a run waits for. */
#include "sinks/findings/findings.h"

#include <inttypes.h>

#define FEWEST_LAUNCHES 10 /* a frame, or a tenth of those of a run without frames */
#define IDLE_SHARE 0.10
#define OUTLIER_FACTOR 1.5
#define FEWEST_FRAMES 5
#define QUANTILES 1000
#define SPINNING_SHARE 0.25

static bool uses_gpu(const struct finding_context *context)
{
    return context->totals->sums.gpu_operations;
}

static double steady_ns(const struct finding_context *context)
{
    return totals_length(context->totals, PHASE_STEADY);
}

/* Returns false, with nothing to free, unless the fix saves this share of the steady state. */
static bool weigh(const struct finding_context *context, enum fix fix, enum measure measure, double share,
                  struct finding *finding)
{
    finding->phase = PHASE_STEADY;
    finding->saving_ns = context_saving(context, PHASE_STEADY, fix);
    if (!context_is_worth(context, PHASE_STEADY, finding->saving_ns, share))
        return false;
    json_t *places = context_places_to_fix(context, PHASE_STEADY, measure, fix);
    finding->time_ns = places_total(places, "time_ns");
    finding->evidence = places_gathered(places);
    return true;
}

static void find_idle_gpu(const struct finding_context *context)
{
    struct finding finding = {.kind = "gpu_idle",
                              .advice = "Queue its next work before the CPU goes there, or shorten what the CPU does."};
    if (!uses_gpu(context) || !weigh(context, FIX_HOST_WORK, BY_IDLE, IDLE_SHARE, &finding))
        return;
    if (!json_array_size(finding.evidence)) {
        json_decref(finding.evidence);
        weigh(context, FIX_HOST_WORK, BY_PATH, IDLE_SHARE, &finding);
    }
    finding.message =
        text_format("The GPU waits for the host for %s of the time.",
                    scaled_share(fmin(fmax(finding.time_ns, finding.saving_ns) / steady_ns(context), 1)).text);
    finding.time_ns = places_total(json_object_get(context->document, "processes"), "gpu_idle_ns");
    context_add(context, finding);
}

static void find_launches(const struct finding_context *context)
{
    const struct phase_sums *steady = &context->totals->sums.phases[PHASE_STEADY];
    struct finding finding = {.kind = "launch_bound",
                              .advice = "Capture them in a CUDA graph, or fuse kernels (torch.compile does both)."};
    if (!uses_gpu(context) || steady->launches < FEWEST_LAUNCHES * (steady->frames ? steady->frames : 10) ||
        !weigh(context, FIX_LAUNCHES, BY_PATH, LEAST_SHARE, &finding))
        return;
    finding.message =
        text_format("The GPU outruns the host's %s launches %s.",
                    scaled_count(context_per_unit(context, (double)steady->launches)).text, context_unit(context));
    context_add(context, finding);
}

static void find_input(const struct finding_context *context)
{
    struct finding finding = {
        .kind = "input_starved",
        .advice = "Load ahead in more workers (num_workers, prefetch_factor), or make each item cheaper."};
    if (!weigh(context, FIX_INPUT, BY_PATH, LEAST_SHARE, &finding))
        return;
    finding.message = text_format("The program waits for its input for %s of the time.",
                                  scaled_share(fmin(finding.time_ns / steady_ns(context), 1)).text);
    context_add(context, finding);
}

static void find_communication(const struct finding_context *context)
{
    struct finding finding = {.kind = "exposed_communication",
                              .advice = "Start it earlier so that compute hides it, or send less or less often."};
    /* Waits between two ranks are not matched, so the job gains no more than the rank that gains least. */
    double least_ns = INFINITY;
    array_each (totals, &context->group->ranks) {
        if ((*totals)->sums.collectives)
            least_ns = fmin(least_ns, times_saving(&(*totals)->sums.phases[PHASE_STEADY].length, FIX_COMMUNICATION));
    }
    if (!context_is_worth(context, PHASE_STEADY, least_ns, LEAST_SHARE) ||
        !weigh(context, FIX_COMMUNICATION, BY_PATH, LEAST_SHARE, &finding))
        return;
    finding.saving_ns = fmin(finding.saving_ns, least_ns);
    finding.message = text_format("Nothing hides it for %s of the time, which may include waits for other ranks.",
                                  scaled_share(fmin(finding.time_ns / steady_ns(context), 1)).text);
    context_add(context, finding);
}

/* What the slowest frame's path had more of than the typical one's. */
static json_t *places_that_differ(const struct finding_context *context, const struct path *typical)
{
    struct map usual = {0};
    array_each (step, &typical->steps)
        *(int64_t *)map_add(&usual, step->place, sizeof step->ns) += step->ns;
    json_t *places = json_array();
    array_each (step, &context->totals->slowest.steps) {
        int64_t *usual_ns = map_add(&usual, step->place, sizeof *usual_ns), more_ns = step->ns - *usual_ns;
        const struct place *place = graph_place(&context->group->graph, step->place);
        *usual_ns = MAX(-more_ns, 0);
        if (more_ns > 0)
            json_array_append_new(places, context_evidence(context, place, NAN, (double)more_ns));
    }
    map_free(&usual);
    return places_gathered(places);
}

static void find_outliers(const struct finding_context *context)
{
    const struct replay_totals *totals = context->totals;
    const struct histogram *lengths = &totals->frame_lengths;
    const struct path *typical = totals_typical_path(totals);
    uint64_t count = lengths->moments.count, looked_at = 0;
    if (count < FEWEST_FRAMES || !typical || totals->sums.is_partial)
        return;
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
    if ((double)totals->slowest.total_ns < least_ns || !context_is_worth(context, PHASE_STEADY, excess_ns, IDLE_SHARE))
        return;
    char *message = text_format("%s of %s frames %s far slower than the usual %s; frame %" PRIu64 " takes %s.",
                                scaled_count(outliers).text, scaled_count((double)count).text,
                                outliers == 1 ? "is" : "are", scaled_time(median_ns).text, totals->slowest.frame,
                                scaled_time((double)totals->slowest.total_ns).text);
    context_add(context,
                (struct finding){"outlier_frames", "Spread out or move away what only those frames do.", message, NULL,
                                 places_that_differ(context, typical), excess_ns, excess_ns, PHASE_STEADY});
}

static bool is_in_state(const struct place *place, unsigned fixes, unsigned state)
{
    (void)fixes;
    return place->key.sampled == state + 1;
}

/* What these cost is processor time and contention, which no replay of one thread's path can turn into a saving. */
static void find_contention(const struct finding_context *context)
{
    const uint64_t *state_ns = context->totals->sums.state_ns;
    double spinning_ns = (double)state_ns[STATE_SPINNING], gil_ns = (double)state_ns[STATE_GIL];
    double cpu_ns = (double)state_ns[STATE_WORKING] + (double)state_ns[STATE_KERNEL] + spinning_ns;
    double least_ns = fmax(SPINNING_SHARE * cpu_ns, fmax(IDLE_SHARE * steady_ns(context), 50 * NS_PER_MS));
    if (spinning_ns >= least_ns)
        context_add(
            context,
            (struct finding){
                "spin_wait", "Even out the threads' work, or use fewer (OMP_NUM_THREADS, OMP_WAIT_POLICY=passive).",
                text_format("%s of the sampled CPU time goes to spinning in waits.",
                            scaled_share(spinning_ns / cpu_ns).text),
                NULL, places_gathered(context_places(context, PHASE_STEADY, BY_PATH, is_in_state, STATE_SPINNING)),
                spinning_ns, NAN, PHASE_STEADY});
    if (gil_ns >= least_ns)
        context_add(context,
                    (struct finding){
                        "interpreter_lock", "Move Python's work into processes, or into code that releases the lock.",
                        text_format("Threads wait %s for Python's global lock.", scaled_time(gil_ns).text), NULL,
                        places_gathered(context_places(context, PHASE_STEADY, BY_PATH, is_in_state, STATE_GIL)), gil_ns,
                        NAN, PHASE_STEADY});
}

void bottlenecks_find(const struct finding_context *context)
{
    find_outliers(context);
    find_input(context);
    find_communication(context);
    find_idle_gpu(context);
    find_launches(context);
    find_contention(context);
}
