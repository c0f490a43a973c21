#include "sinks/replay/subject.h"

#define LATE_SHARE 0.05     /* of its time, that the others must have waited for a rank */
#define LAUNCHERS_SHARE 0.1 /* of its life, for which it does more than wait for its children */

const struct replay_totals *subject_late_rank(const struct rank_group *group)
{
    if (group->ranks.count < 2)
        return NULL;
    const struct replay_totals *late = group->ranks.items[0];
    array_each (totals, &group->ranks)
        late = (*totals)->sums.caused_ns > late->sums.caused_ns ? *totals : late;
    array_each (totals, &group->ranks) {
        bool is_rival = *totals != late && (late->rank < 0 || (*totals)->rank != late->rank);
        if (is_rival && (*totals)->sums.caused_ns > late->sums.caused_ns / 2)
            return NULL;
    }
    return late->rank >= 0 && (double)late->sums.caused_ns > LATE_SHARE * totals_length(late, PHASE_STEADY) ? late
                                                                                                            : NULL;
}

/* A process that uses a GPU or has frames is the program; launchers and helpers have neither, and do less. */
bool subject_matters_more(const struct replay_totals *one, const struct replay_totals *other)
{
    const struct replay_totals *both[] = {one, other};
    double weights[2];
    int classes[2];
    for (int index = 0; index < 2; index++) {
        const struct run_sums *sums = &both[index]->sums;
        classes[index] = 4 * (sums->gpu_operations != 0) + 2 * (sums->has_frames != 0) + (sums->zones != 0);
        weights[index] = classes[index] > 1 || !sums->lead_ns ? totals_length(both[index], PHASE_STEADY)
                                                              : (double)sums->lead_ns + totals_work_ns(sums);
        classes[index] = 2 * classes[index] + (!classes[index] && sums->lead_ns);
    }
    return classes[0] != classes[1] ? classes[0] > classes[1] : weights[0] > 1.02 * weights[1];
}

enum standing { IS_A_PART, IS_THE_RUN, IS_A_RANK, MAKES_FRAMES, USES_A_GPU };

/* A script's steps are only parts of the run, and its own path leads through them all. */
static enum standing standing_of(const struct replay_totals *totals, int64_t longest_ns)
{
    double share = (double)totals->life_ns / (double)MAX(longest_ns, 1);
    if (totals->sums.gpu_operations)
        return USES_A_GPU;
    if (totals->sums.has_frames && share > 1.0 / 3)
        return MAKES_FRAMES;
    if (totals->rank >= 0 && share > 0.5)
        return IS_A_RANK;
    return share > 1 - LAUNCHERS_SHARE && (double)totals->sums.lead_ns > LAUNCHERS_SHARE * (double)totals->life_ns
               ? IS_THE_RUN
               : IS_A_PART;
}

static bool stands_higher(const struct replay_totals *one, const struct replay_totals *other, int64_t longest_ns)
{
    enum standing a = standing_of(one, longest_ns), b = standing_of(other, longest_ns);
    if (a != b || a == IS_THE_RUN) /* whose workers come after it */
        return a > b;
    return a == IS_A_PART ? one->life_ns > other->life_ns : subject_matters_more(one, other);
}

const struct replay_totals *subject_of(const struct rank_group *group, bool must_have_ended)
{
    const struct replay_totals *subject = group ? subject_late_rank(group) : NULL;
    if (subject || !group)
        return subject;
    int64_t longest_ns = 0;
    bool is_sampled = false;
    array_each (totals, &group->ranks) {
        longest_ns = MAX(longest_ns, (*totals)->life_ns);
        is_sampled |= (*totals)->is_sampled;
    }
    array_each (each, &group->ranks) {
        const struct replay_totals *totals = *each;
        if ((totals->has_ended || !must_have_ended) &&
            (!subject ||
             (is_sampled ? stands_higher(totals, subject, longest_ns) : subject_matters_more(totals, subject))))
            subject = totals;
    }
    return subject;
}
