/* Hands on the records that the timeline does not interpret. */
#pragma once

#include "core/read/player.h"

/* Delivers the stream's current record. `thread` may be NULL. */
void observation_deliver(struct player *player, const struct cursor *cursor, const struct thread_view *thread,
                         int64_t ns);
/* Delivers the records of a companion's stream up to `last_tick`. Returns whether it has more. */
bool observations_play(struct player *player, struct stream_reader *stream, uint64_t last_tick);
