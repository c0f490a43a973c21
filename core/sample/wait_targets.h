/* What a blocked thread waits for, as far as its system call, its memory and /proc show it from outside. */
#pragma once

#include "core/sample/target.h"

/* What is remembered of descriptors and their other ends, in bounded memory. A zeroed one is empty. */
struct wait_targets {
    struct channel_table *channels;
};

/* Costs a few microseconds for what has been seen before. */
void wait_target_read(struct wait_targets *known, const struct task *task, const struct task_call *call,
                      struct wait_target *target);
/* Whether a thread of that process is able to end the wait. It also answers for one that has lately ended. */
bool wait_target_reaches(struct wait_targets *known, const struct wait_target *target, pid_t pid);
void wait_targets_free(struct wait_targets *known);
