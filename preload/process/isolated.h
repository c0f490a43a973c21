/* Runs work that a signal handler may not do itself. */
#pragma once

#include <stdbool.h>

/* Runs `work` in a copy of the process, and waits for it. The handler may have interrupted malloc, or the heap may be
 * broken: then it is the copy that hangs or crashes, and is cleared away. Returns whether the work finished. */
bool run_isolated(int (*work)(void *));
