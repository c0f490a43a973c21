/* Puts GPU records in time order, and joins each to the call that caused it. */
#pragma once

#include "core/read/player.h"

void gpu_note_call_begin(struct player *player, uint32_t tid, const struct span *call, struct lineage *zone);
void gpu_note_call_end(struct player *player, const struct span *call);
void gpu_note_alias(struct player *player, const struct span *call, uint32_t correlation);
/* The tick of the next GPU record, if there is one. */
bool gpu_next_tick(struct player *player, uint64_t *tick);
void gpu_play_next(struct player *player);
void gpu_finish(struct player *player);
void gpu_archive(void *state, struct archive *archive);
void gpu_free(struct player *player);
