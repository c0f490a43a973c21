/* The checkpoint: the state of the timeline and of the report where the retired segments end, in tagged sections. */
#pragma once

#include "core/read/player.h"

/* Loads the timeline's sections, leaving `archive` for the sinks to load theirs. Returns whether there is a checkpoint.
 */
bool checkpoint_load(struct player *player, struct archive *archive);
/* Returns 0 or a negative errno. */
int checkpoint_save(struct player *player);
