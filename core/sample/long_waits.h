/* What could end a wait that has lasted, for those who ask whether a job is stuck. */
#pragma once

#include "core/sample/watch.h"

/* Sets the `wait` and the holder in the thread's wait. */
void long_waits_describe(struct watch *watch, const struct watched_process *process, struct watched_thread *thread);
