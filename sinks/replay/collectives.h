/* Collectives on the host: MPI's calls, and gloo's zones and ranges. */
#pragma once

#include "sinks/replay/process_replay.h"

void collectives_begin_zone(struct process_replay *replay, struct host_thread *thread, const struct span *zone);
/* For any zone that ends while the thread is in a collective. */
void collectives_end_zone(struct process_replay *replay, struct host_thread *thread, struct span *zone);
void collectives_begin_range(struct process_replay *replay, struct host_thread *thread, const struct span *range);
/* For any range. */
void collectives_end_range(struct process_replay *replay, struct span *range);
