/* The last resort of a signal handler whose process can be copied, but can run no program. */
#pragma once

#include "core/job.h"

/* Does the job in a copy of the process, and waits for it. The handler may have interrupted malloc, or the heap may be
 * broken: then it is the copy that hangs or crashes, and is cleared away. Sets `reply` if the job finished.
 * It frees nothing, since the process is about to end. */
void isolated_perform(const struct job *job, struct job_reply *reply);
