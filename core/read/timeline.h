/* The time-ordered merge of a recording's streams. Exit, recovery, snapshots and retiring all read through it. */
#pragma once

#include "core/read/sink.h"

/* Delivers the whole recording to the sinks, a list that ends with NULL. Damage is warned of and read around.
 * `progress`, if given, is called now and then with the share done, from 0 to 1. */
void timeline_play(struct recording *recording, struct sink *const *sinks, void (*progress)(double share));

/* Delivers the segments before `first_wanted` to the sink, and puts a new checkpoint in place. Returns the number of
 * the first segment that is still needed, or a negative errno: -EWOULDBLOCK while another process reads. */
int64_t timeline_retire(struct recording *recording, struct sink *sink, uint32_t first_wanted);
