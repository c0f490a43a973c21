/* The capture window: whether events are recorded just now. It is open when both the program's start and stop calls
 * (with ZPROF_CAPTURE=api) and the time (ZPROF_DELAY, ZPROF_DURATION) allow. */
#pragma once

#include "core/base.h"

/* `from_ns` and `until_ns` are monotonic times; 0 is no bound. */
void window_configure(bool follows_requests, int64_t from_ns, int64_t until_ns);
/* The program's start or stop. */
void window_request(bool open);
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
