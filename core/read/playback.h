/* Plays one process: merges its streams, its GPU records and its companion's in time order. */
#pragma once

#include "core/read/player.h"

struct run_extent {
    int64_t begin_ns, longest_life_ns;
};

/* About when the process ends. */
int64_t playback_last_ns(struct recording *recording);
/* Opens the sinks, and starts from the checkpoint if there is a sound one. */
void playback_start(struct player *player, struct recording *recording, struct sink *const *sinks,
                    struct run_extent run);
/* The tick of the next record, if one is left. */
bool playback_next_tick(struct player *player, uint64_t *tick);
/* Delivers the records up to `last_tick`. */
void playback_advance(struct player *player, uint64_t last_tick);
/* Delivers the rest, and the process's end. */
void playback_finish(struct player *player);
/* Closes the sinks too. */
void playback_free(struct player *player);

uint64_t source_bytes_before(const struct source *source, uint32_t segment);
