/* Moves finished blocks from rings to the recording's numbered segment files. Call these under a host guard. */
#pragma once

#include "core/write/ring.h"

enum drain_result {
    DRAIN_DONE,
    DRAIN_REFUSED,  /* by the disk; the next try is a while later */
    DRAIN_AT_BOUND, /* segments must be retired first */
};

/* Unless it is done, the blocks stay in the ring. */
enum drain_result segments_drain(struct ring *ring);
/* Why the last drain was refused, if that was so recent that another would not be tried; else 0. Needs no guard. */
int segments_recent_error(void);

/* Stops all draining while `work` runs. If that returns true, a drain that was refused may try again at once. */
void segments_pause_for(bool (*work)(void));

/* Keeps the segments near `bytes` in all, by offering the oldest for retirement. 0 is no limit. */
void segments_set_limit(uint64_t bytes);
/* While nothing can be retired, growing is better than losing events or holding the program up for good. */
void segments_lift_bound(bool is_lifted);
/* Whether any are due for retirement. Needs no guard. */
bool segments_over_limit(void);
/* The number of the first segment that is to be kept. */
unsigned segments_first_wanted(void);
/* Finds out which segments a retirement has deleted. Returns whether any. */
bool segments_note_deleted(void);
void segments_after_fork(void);
