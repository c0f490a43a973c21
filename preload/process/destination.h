/* Where this process's recording and outputs go. No process of a run overwrites another's files. */
#pragma once

#include "core/job.h"
#include "core/settings.h"

/* The output that the recording lies beside. */
enum setting destination_anchor(void);

/* Claims the names and creates the recording, the first time. Returns whether there is one. Safe in signal handlers;
 * call it under a host guard. */
bool destination_open_recording(void);
/* Makes the recording anew if someone has removed it, with all that is still in memory, and brings such a one up to
 * date for a reader. Call it like destination_open_recording(). */
void destination_restore_recording(void);
/* For the first process of a sampled run: takes the names of that try, and gives the run's folder unless that is NULL.
 * Returns 0 or a negative errno. */
int destination_name_run(int attempt, char folder[PATH_MAX]);
/* Says how to recover from `recording`, and whether the report can be written. */
void destination_announce(const char *recording);
/* Whether the process came as far as its first event, and the recording was made or could not be. */
bool destination_was_tried(void);
/* No recording may be started from now on. */
void destination_close(void);

/* The paths as they stand, resolved. Until the first event they are what this process would take if it were alone. */
const char *destination_trace_path(void);
const char *destination_report_path(void);
/* Settles what cannot be known before the outputs are first written. */
void destination_settle(void);
/* A job that writes the outputs of `recording` to those paths. */
struct job destination_job(enum job_kind kind, const char *recording);
void destination_after_fork(void);
