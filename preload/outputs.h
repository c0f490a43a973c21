/* Writes this process's outputs from its own recording, through the same reader that recovers a dead one's. */
#pragma once

enum occasion {
    OCCASION_FLUSH,
    OCCASION_LAST_INSTANCE,
    OCCASION_EXEC,
    OCCASION_EXIT,
};

void outputs_init(void);
/* Writes the outputs as they stand, unless they already hold everything. Returns 0 or a negative errno. */
int outputs_write(enum occasion occasion);
/* Stops recording, writes the outputs, and removes the recording. Safe in a signal handler, and more than once. */
void outputs_finish(void);
void outputs_after_fork(void);
