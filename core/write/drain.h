/* The thread that drains rings and retires segments. A standing thread changes the host (unshare fails, Python warns
 * at fork), so it runs only under load and ends when idle. */
#pragma once

#include <stdbool.h>

/* Folds the segments before `first_wanted` into the checkpoint and deletes them. Returns whether it could. */
typedef bool retire_function(unsigned first_wanted);

void drain_set_retirer(retire_function *retire);
bool drain_is_running(void);
/* Starts the thread unless it runs. Not for signal handlers, and not under a shield's lock. */
void drain_start(void);
/* Ends the thread and returns once the kernel no longer counts it. Load may start it again. */
void drain_stop(void);
/* Whether retiring is in progress but so far behind that writers should pause. */
bool drain_is_behind(void);
void drain_after_fork(void);
