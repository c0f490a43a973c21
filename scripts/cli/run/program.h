/* The profiled program: its environment, its start, its signals and its end. */
#pragma once

#include "core/run.h"

/* Sets the preload and the injection variables for what is started from now on. False after a message. */
bool program_prepare_environment(const char *program);
/* Begins a run whose processes only record, into `folder`. */
void program_mark_run(struct run *run, const char *folder);
/* Marks this process as the program's parent. */
void program_mark_parent(struct run *run);

struct program_end {
    bool has_started; /* if not, the cause was given, and the status is 126 or 127 */
    int wait_status;
    bool sampler_has_failed;
    bool was_brief;       /* too short for samples to say anything */
    bool was_interrupted; /* a signal asked the run to end, whatever the program made of it */
};

/* Runs the program to its end, passing signals on. It does not wait for what the program leaves running.
 * It records into `folder` as a part of `run`, unless both are NULL. The last run gets the inherited pipes to itself.
 */
struct program_end program_run(char *const *arguments, struct run *run, const char *folder, bool is_last);
/* Ends this process as the program ended, or returns the status to exit with. */
int program_pass_on_end(struct program_end end);
/* Says why the program may have recorded nothing. If it was sampled, that is worth saying only for a known obstacle. */
void program_explain_empty_run(const char *name, bool was_sampled);
