/* Where this process's recording and outputs go. No process of a run overwrites another's files. */
#pragma once

#include "core/settings.h"

/* The output that the recording lies beside. */
enum setting destination_anchor(void);

/* Claims the names and creates the recording, the first time. Returns whether there is one. Safe in signal handlers;
 * call it under a shield. */
bool destination_open_recording(void);
/* Whether the process came as far as its first event, and the recording was made or could not be. */
bool destination_was_tried(void);
/* No recording may be started from now on. */
void destination_close(void);

/* The paths as they stand, resolved. Until the first event they are what this process would take if it were alone. */
const char *destination_trace_path(void);
const char *destination_report_path(void);
/* Settles what cannot be known before the outputs are first written. */
void destination_settle(void);
/* The trace's name does not always make the report's unique: only one of them may have a %p. */
bool destination_report_name_is_shared(void);
void destination_after_fork(void);
