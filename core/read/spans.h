/* Turns a thread's records into spans, marks and counters. */
#pragma once

#include "core/read/player.h"

void spans_begin_thread(struct player *player, struct stream_reader *stream);
/* Delivers the stream's records up to `last_tick`. Returns whether it has more. */
bool spans_play(struct player *player, struct stream_reader *stream, uint64_t last_tick);
/* Ends whatever is open when the recording ends. */
void spans_finish(struct player *player);
