/* What the replay leaves once processes have ended. */
#pragma once

#include "sinks/replay/subject.h"
#include "sinks/report/process_stats.h"

struct run_replay {
    struct rank_group *playing;
    struct rank_group *told; /* of those that have ended, the one that the report speaks of */
    uint32_t matched_changes;
};

/* At the process's end. From then on its places have the report's rows. */
void results_note_process(struct replay_totals *totals, struct graph *graph, const struct process_stats *stats);
/* Adds the figures of the group that has been playing to its devices, and keeps it if it matters most so far. */
void results_take_group(struct run_replay *run, struct report *report);
/* The process that the report speaks of, or NULL. */
const struct replay_totals *results_subject(const struct run_replay *run);
/* The place's zone, beneath the one that waited for it. */
text_list results_zone_path(struct report *report, const struct place *place);
void results_free(void *run);
