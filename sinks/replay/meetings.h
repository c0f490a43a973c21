/* Collectives on the host: MPI's calls, and gloo's zones and ranges. */
#pragma once

#include "sinks/replay/actor.h"

void meetings_begin_zone(struct actor *actor, struct host_thread *thread, const struct span *zone);
/* For any zone that ends while the thread is in a collective. */
void meetings_end_zone(struct actor *actor, struct host_thread *thread, struct span *zone);
void meetings_begin_range(struct actor *actor, struct host_thread *thread, const struct span *range);
/* For any range. */
void meetings_end_range(struct actor *actor, struct span *range);
