/* A GPU that lowered its clock while it worked. */
#include "sinks/findings/rule.h"

static bool find(const struct finding_context *context, struct finding *finding)
{
    list_each (device, &context->data->devices) {
        const struct report_counters *means = &device->counters;
        double share = amount(means->throttled) / 100;
        if (share < 2 * LEAST_SHARE)
            continue;
        double heat = amount(means->throttled_by_heat), board = amount(means->throttled_by_board);
        const char *cause = amount(means->throttled_by_power) >= fmax(heat, board) ? "its power limit"
                            : heat >= board                                        ? "heat"
                                                                                   : "its board";
        finding->message = arena_format(
            context->arena, "It was slowed by %s for %s of its work, and averaged %s of %s MHz.", cause,
            scaled_share(share).text, scaled_count(means->sm_clock).text, scaled_count(means->sm_clock_max).text);
        finding->place = arena_format(context->arena, "GPU %.0f", device->id);
        finding->time_ns = share * amount(device->busy_ns);
        return true;
    }
    return false;
}

FINDING_RULE(gpu_throttled, "Raise the limit or cool it; see nvidia-smi -q -d PERFORMANCE,POWER,TEMPERATURE.", find,
             .order = 90);
