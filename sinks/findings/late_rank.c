/* A rank that the others wait for in collectives. */
#include "sinks/findings/rule.h"
#include "sinks/findings/straggler.h"

static int compare_gains(const void *left, const void *right)
{
    return COMPARE(*(const double *)left, *(const double *)right);
}

static double gain_of(const struct replay_totals *totals)
{
    return times_saving(&totals->sums.phases[PHASE_STEADY].length, FIX_LATE_RANK);
}

/* Left to run without waiting for each other, the others gain this much more than the late one does. */
static double saving_if_on_time(const struct rank_group *group, const struct replay_totals *late)
{
    ARRAY(double) gains = {0};
    array_each (totals, &group->ranks) {
        if (*totals != late && (late->rank < 0 || (*totals)->rank != late->rank) && (*totals)->sums.collectives)
            *array_push(&gains) = gain_of(*totals);
    }
    array_sort(&gains, compare_gains);
    double gain_ns = gains.count ? gains.items[(gains.count - 1) / 2] : 0;
    array_free(&gains);
    return gain_ns - gain_of(late);
}

static bool find(const struct finding_context *context, struct finding *finding)
{
    const struct replay_totals *late = subject_late_rank(context->group);
    if (!late)
        return false;
    double margin_ns;
    uint32_t zone = straggler_zone(context->report, late, &margin_ns);
    if (zone)
        evidence_add(context->arena, &finding->evidence, report_zone_path(context->report, zone), NULL, NULL, NAN,
                     margin_ns);
    finding->message = arena_format(context->arena, "Rank %d comes last to %s of %s collectives.", late->rank,
                                    scaled_count((double)late->sums.came_last).text,
                                    scaled_count((double)late->sums.collectives).text);
    finding->place =
        arena_format(context->arena, "%s%srank %d", evidence_words(context->arena, list_first(&finding->evidence)),
                     zone ? " on " : "", late->rank);
    finding->time_ns = (double)late->sums.caused_ns;
    finding->saving_ns = saving_if_on_time(context->group, late);
    return context_is_worth(context, PHASE_STEADY, finding->saving_ns, LEAST_SHARE);
}

FINDING_RULE(late_rank, "Even out the ranks' work, or look at that rank's input, host and GPU.", find, .order = 10,
             .explains = {
                 {"input_starved", ALIKE, true}, {"gpu_idle", ALIKE, true}, {"exposed_communication", ALIKE, true}});
