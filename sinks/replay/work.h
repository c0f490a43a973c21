/* GPU work in the graph: what each operation waited for, and so why its device stood idle before it. */
#pragma once

#include "sinks/replay/actor.h"

/* A call that takes this long without waiting for the GPU is loading or setting something up. */
#define SLOW_CALL_NS (2 * NS_PER_MS)

void work_add(struct actor *actor, const struct gpu_event *event);
/* A node that is done when the fence's work is, leaving out work that ends after `ns`. */
node_id work_behind(struct actor *actor, const struct fence *fence, int64_t ns);
/* The same for every stream. */
node_id work_of_all_streams(struct actor *actor, int64_t ns);
/* The last operation to end by `ns`; 0 if none did. */
node_id work_last_ended(const struct actor *actor, int64_t ns);
