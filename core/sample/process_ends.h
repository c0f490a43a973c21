/* How a process ended, and what it takes to judge that: its rank and its limits. */
#pragma once

#include "core/sample/watch.h"

/* At each poll of a living process. */
void process_ends_prepare(struct watch *watch, struct watched_process *process, int64_t ns);
/* `zombie` is NULL if it has been reaped already. */
void process_ends_tell(struct watch *watch, struct watched_process *process, const struct task_status *zombie);
