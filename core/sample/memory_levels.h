/* How much memory a process has, as the kernel counts it. */
#pragma once

#include "core/sample/watch.h"

/* At each poll. Tells of the levels if they have changed enough. */
void memory_levels_look(struct watch *watch, struct watched_process *process, const struct task_status *status,
                        int64_t ns);
/* Tells of a change that has no stack. */
void memory_tell(struct watch *watch, const struct watched_process *process, int64_t ns, enum memory_change change,
                 uint64_t bytes, uint64_t address);
