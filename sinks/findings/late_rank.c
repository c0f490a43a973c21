/* A rank that the others wait for. */
#include "sinks/findings/rank_kernels.h"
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
        bool takes_part = (*totals)->sums.collectives || ((*totals)->rank >= 0 && (*totals)->sums.waited_ns);
        if (*totals != late && (late->rank < 0 || (*totals)->rank != late->rank) && takes_part)
            *array_push(&gains) = gain_of(*totals);
    }
    array_sort(&gains, compare_gains);
    double gain_ns = gains.count ? gains.items[(gains.count - 1) / 2] : 0;
    array_free(&gains);
    return gain_ns - gain_of(late);
}

/* Where the ranks' clocks differ too much to match their waits, there is no saving, only the time at stake. */
static bool blame_kernels(const struct finding_context *context, struct finding *finding, struct slow_kernels slow,
                          const struct replay_totals *late)
{
    struct arena *arena = context->arena;
    bool is_gpus = slow.are_most && !slow.are_larger;
    const struct report_evidence *worst =
        evidence_add(arena, &finding->evidence, (text_list){0}, slow.worst, NULL, NAN, slow.excess_ns);
    finding->title = is_gpus ? "Slow GPU" : "Uneven data";
    finding->place = slow.are_most ? arena_format(arena, "rank %d", slow.rank)
                                   : arena_format(arena, "%s on rank %d", evidence_words(arena, worst), slow.rank);
    finding->message = arena_format(arena, "%s kernels take %s on the other ranks, %s.",
                                    slow.are_most ? "Its" : "Some of its", rank_kernels_words(arena, slow),
                                    is_gpus           ? "though their launches are no larger"
                                    : slow.are_larger ? "and their launches are larger"
                                                      : "and the rest do not");
    finding->advice = is_gpus ? "See with nvidia-smi whether that GPU is throttled or shared."
                              : "Share the data out evenly among the ranks.";
    /* Data does not vanish: each rank takes its share of it. */
    double gone = is_gpus ? 1 : 1 - 1.0 / MAX(context->group->rank_count, 2);
    finding->time_ns = slow.excess_ns;
    finding->saving_ns = late ? gone * saving_if_on_time(context->group, late) : NAN;
    finding->leads = !late;
    return !late || context_is_worth(context, PHASE_STEADY, finding->saving_ns, LEAST_SHARE);
}

static bool find(const struct finding_context *context, struct finding *finding)
{
    const struct replay_totals *late = subject_late_rank(context->group);
    struct slow_kernels slow = rank_kernels_find_slow(context->report);
    if (rank_kernels_explain(slow, late))
        return blame_kernels(context, finding, slow, late);
    if (!late)
        return false;
    double margin_ns;
    uint32_t zone = straggler_zone(context->report, late, &margin_ns);
    if (zone)
        evidence_add(context->arena, &finding->evidence, report_zone_path(context->report, zone), NULL, NULL, NAN,
                     margin_ns);
    finding->message = late->sums.came_last
                           ? arena_format(context->arena, "Rank %d comes last to %s of %s collectives.", late->rank,
                                          scaled_count((double)late->sums.came_last).text,
                                          scaled_count((double)late->sums.collectives).text)
                           : arena_format(context->arena, "The others wait for rank %d's messages.", late->rank);
    finding->place =
        arena_format(context->arena, "%s%srank %d", evidence_words(context->arena, list_first(&finding->evidence)),
                     zone ? " on " : "", late->rank);
    finding->time_ns = (double)late->sums.caused_ns;
    finding->saving_ns = saving_if_on_time(context->group, late);
    if (zone && late->sums.gpu_operations &&
        context_saving(context, PHASE_STEADY, FIX_HOST_WORK) > ALIKE * finding->saving_ns)
        finding->advice = "Its host is the slow part. Shorten that work, or move it to another thread.";
    return context_is_worth(context, PHASE_STEADY, finding->saving_ns, LEAST_SHARE);
}

FINDING_RULE(late_rank, "Even out the ranks' work, or look at that rank's input, host and GPU.", find, .order = 10,
             .explains = {{"input_starved", ALIKE, true},
                          {"gpu_idle", ALIKE, true},
                          {"exposed_communication", ALIKE, true},
                          {"sync_every_frame", ALIKE, .needs_a_zone = true}});
