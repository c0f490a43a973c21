#include "sinks/replay/candidates.h"

#include "sinks/replay/subject.h"

#define OTHERS_WEIGHT 0.5
#define SET_UP_WEIGHT 0.001 /* CUDA's slow first calls are a finding, and a cause only in a run with nothing else */
/* A replay that changes hands starts afresh, so a newcomer must be clearly larger. */
#define HOLDERS_LEAD 1.5

static void restart(struct replayed_times *times, int replay)
{
    times->ns[replay] = times->ns[FIX_NOTHING];
}

static void restart_everywhere(struct rank_group *group, int replay)
{
    struct graph *graph = &group->graph;
    for (node_id id = graph->newest_replayed; graph_node(graph, id); id--) {
        if (graph_node(graph, id)->progress)
            restart(&graph->times[id & (graph->capacity - 1)], replay);
    }
    array_each (gain, &graph->gains)
        restart(&gain->lead, replay);
    array_each (each, &group->ranks) {
        struct replay_totals *totals = *each;
        struct replayed_times *all[] = {&totals->sums.phases[PHASE_STARTUP].length,
                                        &totals->sums.phases[PHASE_STEADY].length,
                                        &totals->sums.frames,
                                        &totals->sums.whole,
                                        &totals->done,
                                        &totals->backlog};
        for (size_t index = 0; index < COUNT_OF(all); index++)
            restart(all[index], replay);
        array_each (interval, &totals->intervals) {
            restart(&interval->begin, replay);
            restart(&interval->done, replay);
        }
    }
}

/* Starting CUDA can take far longer than a short test of the kernels, so those go by their share of the steady state.
 */
static double kernels_weight(const struct replay_totals *totals)
{
    double all_ns = 0, steady_ns = 0;
    const struct place_sums *sums;
    map_each (sums, &totals->places) {
        all_ns += (double)sums->path_ns;
        steady_ns += totals_phase_of(sums) == PHASE_STEADY ? (double)sums->path_ns : 0;
    }
    return steady_ns > 0 ? all_ns / steady_ns : 1;
}

/* It is not yet sure which process the report will speak of. */
static void weigh(struct rank_group *group)
{
    struct causes *causes = &group->graph.causes;
    const struct replay_totals *subject = subject_of(group, false);
    array_each (cause, &causes->all)
        cause->path_ns = 0;
    array_each (totals, &group->ranks) {
        double weight = *totals == subject ? 1 : OTHERS_WEIGHT / (double)group->ranks.count;
        double of_kernels = (*totals)->sums.gpu_operations ? kernels_weight(*totals) : 1;
        const struct place_sums *sums;
        map_each (sums, &(*totals)->places) {
            struct cause *cause = array_at(&causes->all, graph_place(&group->graph, totals_place_of(sums))->cause);
            bool is_set_up = totals_phase_of(sums) == PHASE_STARTUP && cause->kind == CAUSE_CALL;
            bool is_kernel = totals_phase_of(sums) == PHASE_STEADY && cause->kind == CAUSE_KERNEL;
            cause->path_ns += (is_set_up   ? SET_UP_WEIGHT
                               : is_kernel ? of_kernels
                                           : 1) *
                              weight * (double)sums->charged_ns;
        }
    }
}

void candidates_choose(struct rank_group *group)
{
    struct causes *causes = &group->graph.causes;
    weigh(group);
    for (int round = 0; round < CAUSE_REPLAYS; round++) {
        struct cause *best = NULL, *least = NULL;
        int taken = 0;
        for (size_t id = 1; id < causes->all.count; id++) {
            struct cause *cause = &causes->all.items[id];
            taken += cause->replay != 0;
            if (cause->replay && (!least || cause->path_ns < least->path_ns))
                least = cause;
            else if (!cause->replay && cause->path_ns > (best ? best->path_ns : 0))
                best = cause;
        }
        if (!best || (taken == CAUSE_REPLAYS && best->path_ns < HOLDERS_LEAD * least->path_ns))
            return;
        best->replay = FIXES + taken;
        if (taken == CAUSE_REPLAYS) {
            best->replay = least->replay;
            least->replay = 0;
            restart_everywhere(group, best->replay);
        }
    }
}
