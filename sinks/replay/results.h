/* What the replay leaves once processes have ended. */
#pragma once

#include "sinks/replay/cast.h"
#include "sinks/report/process_stats.h"

struct replay {
    struct cast *playing;
    struct cast *told; /* of those that have ended, the one that the report speaks of */
    json_t *rank_waits;
    double work_ns; /* of all processes */
    uint32_t matched_changes;
};

/* At the process's end. From then on its places have the report's rows. */
void results_note_process(struct account *account, struct graph *graph, const struct process_stats *stats);
/* Adds the figures of the cast that has been playing to its devices, and keeps it if it matters most so far. */
void results_take_cast(struct replay *replay, const struct report *report);
/* The rank that the others clearly waited for in collectives, or NULL. */
const struct account *results_late_rank(const struct cast *cast);
/* The process that the report speaks of, or NULL. */
const struct account *results_subject(const struct replay *replay);
/* A new list of names: the place's zone, beneath the one that waited for it. */
json_t *results_zone_path(const struct report *report, const struct place *place);
void results_free(void *replay);

static inline double account_length(const struct account *account, enum phase phase)
{
    return account->sums.phases[phase].length.ns[FIX_NOTHING];
}
