/* GPU work in the graph: what each operation waited for, and so why its device stood idle before it. */
#pragma once

#include "sinks/replay/process_replay.h"

/* A call that takes this long without waiting for the GPU is loading or setting something up. */
#define SLOW_CALL_NS (2 * NS_PER_MS)

void work_add(struct process_replay *replay, const struct gpu_event *event);
/* A node that is done when the fence's work is, leaving out work that ends after `ns`. */
node_id work_behind(struct process_replay *replay, const struct fence *fence, int64_t ns);
/* The same for every stream. */
node_id work_of_all_streams(struct process_replay *replay, int64_t ns);
/* The last operation to end by `ns`; 0 if none did. */
node_id work_last_ended(const struct process_replay *replay, int64_t ns);
