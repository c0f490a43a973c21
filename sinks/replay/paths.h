/* Walks back along what each node waited for. */
#pragma once

#include "sinks/replay/replay_totals.h"

/* Adds the process's critical path, up to `until_ns`, to its sums and to its frames' paths. The walk starts at its
 * latest work, so that a frame in which the host ran ahead shows what the run was really waiting for. */
/* While the leading thread is blocked, the path is taken to lead on to `stand_in`, which may be none. */
void paths_trace(struct replay_totals *totals, struct graph *graph, node_id stand_in, int64_t until_ns);
/* Finds where the host was while it kept a GPU waiting, for launches up to the node `last`. */
void paths_explain_delays(struct replay_totals *totals, struct graph *graph, node_id last);
