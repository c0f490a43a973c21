/* Has jobs done: by the library run as a program, or failing that inside the host. Call these under a host guard. */
#pragma once

#include "core/job.h"

/* Waits for the job. Safe in signal handlers, unless `text` is given: that gets a report, on the heap. */
struct job_reply jobs_run(struct job job, char **text);
/* NULL if a job can outlive this process; else the end of a sentence that begins "zprof cannot start one". */
const char *jobs_why_none_may_last(void);
/* Starts a job that outlives this process, where there can be one. */
void jobs_leave(struct job job);
/* Waits for a job that leaves a process of its own behind. Ask jobs_why_none_may_last() first. The error is -ECHILD if
 * it cannot be started. */
struct job_reply jobs_run_lasting(struct job job);
/* Tries whether that loader can run the library. */
bool jobs_can_be_loaded_by(const char *loader);
