/* The capture window: whether events are recorded just now. It is open when the time (ZPROF_DELAY, ZPROF_DURATION)
 * allows, and the latest request is a start. Requests come from `zprof control`, and, as ZPROF_CAPTURE chooses, from
 * the program's calls or its frames. */
#pragma once

#include "core/run.h"

/* Takes the settings. */
void window_start(const struct run *run);
/* Outside `zprof run`, orders come through the process's own recording. Whether that is needed now, and not joined. */
bool window_awaits_recording(void);
/* Call it under a host guard, once creating the recording has been tried. */
void window_join_recording(void);

/* The program's start or stop. */
void window_request(bool open);
/* The first frame that is wanted begins, or the last one ends. */
void window_request_for_frames(bool open);
/* The process has frames of its own. Until then, it follows the window of those that do. */
void window_stop_following(void);
/* Closes it for good, at exit. Open zones stay open. */
void window_shut(void);

/* Applies any edge that the time has passed, and returns for how many ticks none can come. */
uint64_t window_update(void);
bool window_is_open(void);
/* Whether it was ever open. */
bool window_has_opened(void);
uint64_t window_opened_tick(void);
uint64_t window_closed_tick(void);
/* When it first opened at or after `tick`, as far as it remembers; 0 if it has not. */
uint64_t window_opening_after(uint64_t tick);
void window_after_fork(void);
