/* Kernels that end sooner than the host can launch the next. */
#include "sinks/findings/rule.h"

#define FEWEST_LAUNCHES 10 /* a frame, or a tenth of those of a run without frames */

static bool find(const struct finding_context *context, struct finding *finding)
{
    const struct phase_sums *steady = context_steady(context);
    finding->message = arena_format(context->arena, "The GPU outruns the host's %s launches %s.",
                                    scaled_count(context_per_frame(context, (double)steady->launches)).text,
                                    steady->frames ? "a frame" : "in all");
    return context->totals->sums.gpu_operations && steady->launches >= FEWEST_LAUNCHES * (steady->frames ?: 10) &&
           finding_weigh(context, finding, BY_PATH, LEAST_SHARE);
}

FINDING_RULE(launch_bound, "Capture them in a CUDA graph, or fuse kernels (torch.compile does both).", find,
             .order = 120, .fix = FIX_LAUNCHES);
