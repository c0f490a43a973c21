/* Samples a run that has no `zprof run`, from a process that outlives the job. */
#pragma once

#include "core/job.h"

/* Claims the folder and leaves the sampler behind, which starts at the host's JOB_GO_SIGNAL. */
struct job_reply sample_job_start(const struct job *job);
