/* Moves finished blocks from rings to the recording's numbered segment files. Call these under a shield. */
#pragma once

#include "core/write/ring.h"

/* Returns false if the disk refused; the blocks then stay in the ring, and the next try is a while later. */
bool segments_drain(struct ring *ring);
/* Whether the last drain failed so recently that another would not be tried. Needs no shield. */
bool segments_are_failing(void);

/* Keeps the segments near `bytes` in all, by offering the oldest for retirement. 0 is no limit. */
void segments_set_limit(uint64_t bytes);
/* How many segments stand beyond the limit. Needs no shield. */
unsigned segments_over_limit(void);
/* The number of the first segment that is to be kept. */
unsigned segments_first_wanted(void);
/* Deletes every segment before `number`. */
void segments_delete_before(unsigned number);
void segments_after_fork(void);
