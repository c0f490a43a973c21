#include "core/import/untimed.h"

/* Many traces do begin at 0, so that time is doubted only if all else lies far from it. CUDA's records are doubted
 * past a gap that dwarfs the rest; others only where the rest have the times of a calendar. */
#define LEAST_GAP_NS NS_PER_SECOND
#define LEAST_GAP_IN_LENGTHS 10
#define CALENDAR_GAP_NS (INT64_C(3650) * 86400 * NS_PER_SECOND)

/* Returns `keeps`, having added the event to the process's extent or to its losses. */
static bool settle(struct imported_process *process, bool keeps, enum loss loss, int64_t begin_ns, int64_t end_ns)
{
    process->losses[loss] += !keeps;
    if (keeps) {
        process->first_ns = MIN(process->first_ns, begin_ns);
        process->last_ns = MAX(process->last_ns, end_ns);
    }
    return keeps;
}

static bool settle_item(struct imported_process *process, const struct item *item, bool doubts_all)
{
    bool is_call = item->kind == ITEM_CALL;
    return settle(process, item->begin_ns > 0 || (!is_call && !doubts_all), LOSS_DROPPED, item->begin_ns,
                  item_is_slice(item) ? item->end_ns : item->begin_ns);
}

static void drop_in_process(struct imported_process *process, bool doubts_all)
{
    process->first_ns = INT64_MAX;
    process->last_ns = INT64_MIN;
    array_each (thread, &process->threads)
        array_keep_if(item, &(*thread)->items, settle_item(process, item, doubts_all));
    array_keep_if(edge, &process->range_edges, settle_item(process, &edge->item, doubts_all));
    array_keep_if(work, &process->gpu_work,
                  settle(process, (int64_t)work->begin_tick > 0, LOSS_GPU_BAD_TIMES, (int64_t)work->begin_tick,
                         (int64_t)(work->begin_tick + work->duration_ns)));
    array_each (memory, &process->gpu_memory)
        settle(process, true, LOSS_DROPPED, (int64_t)memory->tick, (int64_t)memory->tick);
}

void import_drop_untimed(struct import *import)
{
    int64_t gap_ns = import->first_timed_ns;
    if (gap_ns < LEAST_GAP_NS ||
        (gap_ns < CALENDAR_GAP_NS && gap_ns / LEAST_GAP_IN_LENGTHS < import->last_timed_ns - gap_ns))
        return;
    array_each (each, &import->processes) {
        struct imported_process *process = *each;
        if (process->description || process->store || !process->has_events || process->first_ns > 0)
            continue;
        drop_in_process(process, gap_ns >= CALENDAR_GAP_NS);
        if (process->first_ns == INT64_MAX) /* it stays, for its losses */
            process->first_ns = process->last_ns = gap_ns;
    }
}
