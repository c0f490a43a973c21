/* Says where a thread was between two of its turns. A stretch that is shorter than the sampling's period often has no
 * sample, and is then given the place that one had which began at the same wait and was about as long. Giving it to the
 * next sample would move time on or off the critical path. */
#pragma once

#include "sinks/replay/process_replay.h"

/* `frame` is the stack from which it goes on, and `place` where it is until more is known. */
void stretches_begin(struct host_thread *thread, name_id frame, place_id place, int64_t ns);
void stretches_add_sample(struct host_thread *thread, place_id place, int64_t ns);
/* Ends a node at `ns`, and returns it. What follows is a stretch of its own. */
node_id stretches_cut(struct host_thread *thread, int64_t ns);
