/* Kernels that end sooner than the host can launch the next. */
#include "core/meanings.h"
#include "sinks/findings/rule.h"
#include "sinks/findings/users_code.h"

#define FEWEST_A_FRAME 10
#define FEWEST_WITHOUT_FRAMES 100
#define LAUNCHES_PER_SYNC 5
#define FEWEST_IF_MOST 4 /* in all, if they take most of the time */

static bool is_delay_of_event(const struct place *place, fix_set fixes, unsigned unused)
{
    (void)unused;
    return place->key.kind == STEP_GAP && fixes & FIX(LAUNCHES);
}

static bool find(const struct finding_context *context, struct finding *finding)
{
    const struct phase_sums *steady = context_steady(context);
    if (!context->totals->sums.gpu_operations || !finding_weigh(context, finding, BY_PATH, LEAST_SHARE))
        return false;
    uint64_t fewest = steady->frames ? FEWEST_A_FRAME * steady->frames : FEWEST_WITHOUT_FRAMES;
    if (steady->launches < (finding->time_ns > steady->length.ns[FIX_NOTHING] / 2 ? FEWEST_IF_MOST : fewest))
        return false;
    double launches = context_per_frame(context, (double)steady->launches);
    evidence_list pauses = evidence_where(context, PHASE_STEADY, BY_PATH, is_delay_of_event, 0);
    finding->message = arena_format(context->arena,
                                    list_total(&pauses, time_ns) > finding->time_ns / 2
                                        ? "The GPU pauses at the events that order %s launch%s %s across its streams."
                                        : "The GPU outruns the host's %s launch%s %s.",
                                    scaled_count(launches).text, round(launches) == 1 ? "" : "es",
                                    steady->frames ? "a frame" : "in all");
    list_each (kernel, &context->data->kernels) {
        if (name_means(kernel->own.name, MEANS_FUSION))
            finding->advice = "Capture them in a CUDA graph, as torch.compile does with mode=\"reduce-overhead\".";
    }
    evidence_list syncs = evidence_for_fix(context, PHASE_STEADY, BY_CALLS, FIX_SYNCS);
    double calls = syncs.count ? syncs.items[0]->calls : 0;
    if (calls * LAUNCHES_PER_SYNC >= (double)steady->launches && context_per_frame(context, calls) >= FEWEST_A_FRAME) {
        finding->place = users_code_around(context, syncs.items[0]) ?: evidence_words(context->arena, syncs.items[0]);
        finding->advice =
            "A loop here waits for each small result, which no graph can capture. Do its work in one call, "
            "and fetch the results at once.";
    }
    return true;
}

FINDING_RULE(launch_bound, "Capture them in a CUDA graph, or fuse kernels (torch.compile does both).", find,
             .order = 120, .fix = FIX_LAUNCHES);
