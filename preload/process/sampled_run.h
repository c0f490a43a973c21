/* ZPROF_SAMPLE or ZPROF_COUNTERS under a bare preload. The run's first process then stands in for `zprof run`: a job
 * samples the whole tree, all processes record into one folder, and the first one has the outputs written from that. */
#pragma once

#include <stdbool.h>

/* At the start of a process, and in the child of a fork. */
void sampled_run_join(void);
/* Begins one, if the settings ask for it and this process is the first of its run. Children join it only if
 * `marks_environment`, which allocates. Call it under a host guard. */
void sampled_run_begin(bool marks_environment);
/* Whether this process's stacks are sampled, that way or by `zprof run`. */
bool sampled_run_has_samples(void);
/* Whether this is the first process of one, and can still read it. */
bool sampled_run_is_ours(void);
/* At the exit, once the sampler has been told to end. */
void sampled_run_end(void);
