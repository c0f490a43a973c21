/* The time-ordered merge of recordings' streams. Exit, recovery, snapshots and retiring all read through it. */
#pragma once

#include "core/read/companions.h"
#include "core/read/sink.h"

/* Delivers the recordings to the sinks, a list that ends with NULL. Neighbours that are ranks or sampled are played
 * together for the sinks that can take that. Damage is warned of and read around. `progress`, if given, is called now
 * and then with the share done, from 0 to 1. */
void timeline_play_all(struct recording *const *recordings, size_t count, struct sink *const *sinks,
                       void (*progress)(double share));

static inline void timeline_play(struct recording *recording, struct sink *const *sinks, void (*progress)(double share))
{
    timeline_play_all(&recording, 1, sinks, progress);
}

/* Delivers the segments before `first_wanted` to the sink, puts a new checkpoint in place, and deletes those that it
 * covers. A process and its companion retire together, whichever of them `recording` is. Returns the number of its
 * first segment that is still needed, or a negative errno: -EWOULDBLOCK while another process reads. */
int64_t timeline_retire(struct recording *recording, struct sink *sink, uint32_t first_wanted);
