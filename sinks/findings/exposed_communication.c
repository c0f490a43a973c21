/* Communication that no other work hides. */
#include "sinks/findings/rule.h"

#define LARGE_BYTES (1 * MIB) /* below which a call's time is latency, and its rate says nothing */

static bool find(const struct finding_context *context, struct finding *finding)
{
    /* Waits between two ranks are not matched, so the job gains no more than the rank that gains least. */
    double least_ns = INFINITY;
    array_each (totals, &context->group->ranks) {
        if ((*totals)->sums.collectives)
            least_ns = fmin(least_ns, times_saving(&(*totals)->sums.phases[PHASE_STEADY].length, finding->fix));
    }
    if (!context_is_worth(context, PHASE_STEADY, least_ns, LEAST_SHARE) ||
        !finding_weigh(context, finding, BY_PATH, LEAST_SHARE))
        return false;
    finding->saving_ns = fmin(finding->saving_ns, least_ns);
    const struct report_collective *most = list_first(&context->data->collectives);
    finding->message =
        arena_format(context->arena, "It sets the pace for %s of the time, which may include waits for other ranks.%s",
                     context_steady_share(context, finding->time_ns).text,
                     most && most->bus_bytes_per_second > 0 && most->bytes > LARGE_BYTES * most->calls
                         ? arena_format(context->arena, " %s moves %s on each link.", most->name,
                                        scaled_rate(most->bus_bytes_per_second).text)
                         : "");
    if (totals_length(context->totals, PHASE_STEADY) - finding->saving_ns < finding->saving_ns / 2)
        finding->advice = "There is too little compute to hide it. Send less or less often, or use a faster network.";
    return true;
}

FINDING_RULE(exposed_communication, "Start it earlier so that compute hides it, or send less or less often.", find,
             .order = 100, .fix = FIX_COMMUNICATION);
