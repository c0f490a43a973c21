/* Keeps a recording within ZPROF_MAX_SIZE, by having a job fold its oldest segments into the checkpoint. */
#pragma once

#include <stdbool.h>

/* Folds the segments before `first_wanted` and deletes them. It is called under a host guard by one thread at a time,
 * in signal handlers too. Returns 0 or a negative errno: -EWOULDBLOCK while a reader holds the recording. */
typedef int retire_function(unsigned first_wanted);

void retiring_configure(retire_function *retire);
/* Whether segments are over the limit, and no job has failed just now. */
bool retiring_is_due(void);
/* Waits for a job that is under way, and then runs one if it is still due. Afterwards, either there is room below the
 * segments' bound or that is lifted. Call it under a host guard. */
void retiring_catch_up(void);
/* Says once why retiring fails. For the host's threads, since zprof's own have no stderr. */
void retiring_warn_of_failure(void);
void retiring_after_fork(void);
