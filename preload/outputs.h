/* When this process's outputs are written. Jobs write them, from its recording. */
#pragma once

#include <stdbool.h>

enum occasion {
    OCCASION_FLUSH,
    OCCASION_LAST_INSTANCE,
    OCCASION_EXEC,
    OCCASION_EXIT,
};

/* For recorder_start(). */
bool outputs_open_recording(void);
void outputs_restore_recording(void);
int outputs_retire(unsigned first_wanted);

/* Writes the outputs as they stand. Returns 0 or a negative errno. */
int outputs_write(enum occasion occasion);
/* Stops recording, writes the outputs, and removes the recording. Safe in a signal handler, and more than once. */
void outputs_finish(void);
/* For when the recording is about to go out of reach: starts a job that exports it after this process. */
void outputs_leave_to_watcher(void);
void outputs_after_fork(void);
