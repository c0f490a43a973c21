/* The profiled program: its environment, its start, its signals and its end. */
#pragma once

#include "core/run.h"

/* Sets the preload and the injection variables for what is started from now on. False after a message. */
bool program_prepare_environment(const char *program);
/* Begins a run whose processes only record, into `folder`. */
void program_mark_run(struct run *run, const char *folder);

struct program_end {
    bool has_started; /* if not, the cause was given, and the status is 126 or 127 */
    int wait_status;
    bool was_interrupted; /* a signal asked the run to end, whatever the program made of it */
};

/* Runs the program to its end, passing signals on. It does not wait for what the program leaves running. */
struct program_end program_run(char *const *arguments);
/* Ends this process as the program ended, or returns the status to exit with. */
int program_pass_on_end(struct program_end end);
/* Says why the program may have recorded nothing. */
void program_explain_silence(const char *name);
