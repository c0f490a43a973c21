/* CUDA calls that take long by themselves, at the start or in the steady state. */
#include "sinks/findings/rule.h"

#define CALLS_NAMED 3
#define USUAL_SETUP_NS 1e9 /* starting CUDA is never free */

/* Its message reads "cudaFree takes 6.55 s, cudaMalloc 1.96 s." */
static bool find(const struct finding_context *context, struct finding *finding)
{
    if (!context_is_worth(context, finding->phase, finding->saving_ns, LEAST_SHARE) ||
        !finding_weigh_calls(context, finding))
        return false;
    evidence_list calls = evidence_by_name(context->arena, finding->evidence);
    const char *text = "";
    calls.count = MIN(calls.count, CALLS_NAMED);
    list_each (call, &calls) {
        if (call->time_ns >= LEAST_SHARE * calls.items[0]->time_ns)
            text = arena_format(context->arena, "%s%s%s%s %s", text, *text ? ", " : "", call->name,
                                *text ? "" : " takes", scaled_time(call->time_ns).text);
    }
    finding->message = arena_format(context->arena, "%s.", text);
    return true;
}

static bool find_unusual(const struct finding_context *context, struct finding *finding)
{
    return finding->saving_ns >= USUAL_SETUP_NS && find(context, finding);
}

FINDING_RULE(slow_allocation, "The first of these start CUDA or a library: keep the process alive.", find, .order = 80,
             .is_of_startup = true, .fix = FIX_ALLOCATIONS);
FINDING_RULE(slow_setup, "These start CUDA or load kernels: use persistence mode, and build for this GPU.",
             find_unusual, .order = 81, .is_of_startup = true, .fix = FIX_SLOW_CALLS);
FINDING_RULE(slow_calls, "Create streams, graphs and modules once, and load each kernel before it is timed.", find,
             .order = 82, .fix = FIX_SLOW_CALLS, .explains = {{"sync_every_frame", VERY_ALIKE}});
