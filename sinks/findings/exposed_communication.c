/* Communication that no other work hides. */
#include "sinks/findings/rule.h"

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
    finding->message =
        arena_format(context->arena, "Nothing hides it for %s of the time, which may include waits for other ranks.",
                     context_steady_share(context, finding->time_ns).text);
    return true;
}

FINDING_RULE(exposed_communication, "Start it earlier so that compute hides it, or send less or less often.", find,
             .order = 100, .fix = FIX_COMMUNICATION);
