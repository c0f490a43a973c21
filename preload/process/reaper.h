/* An orphan stays a zombie for good if whoever adopts it never waits, as the first process of many containers does not.
 * So the sampler of a bare preload gets a parent that does: a copy of the host that has no exit signal, which hides it
 * from wait(), and that the host reaps at its exit. Call these under a host guard. */
#pragma once

#include "core/job.h"

/* As jobs_run_lasting(), through a reaper where one is needed and does no harm. Sets `reaper` to its pid, or 0. */
struct job_reply reaper_run(struct job job, pid_t *reaper);
/* After an exec: returns the reaper, or 0 if it had to go since the new program would see it. */
pid_t reaper_inherit(pid_t reaper);
/* Reaps it once the sampler has ended. Only for an exit, since the host loses its handler of SIGCHLD. */
void reaper_end(pid_t reaper);
