/* Samples a process tree from outside, on threads of its own, into a companion recording for each process. */
#pragma once

#include "core/read/recording.h"

#include <sys/types.h>

struct sampler;

struct sampler_options {
    const char *folder; /* where the companions go; it exists */
    recording_retirer *retire;
    int64_t run_start_ns; /* the run's, for its capture window; 0 if it has none */
    pid_t parent; /* unless 0, the process will be the next child of this one, and is sampled from its exec on */
    bool shows_survivors; /* the report shows where the threads stand of processes that outlast the sampling */
    int64_t *moved_ns;    /* unless NULL, it is set each second or so in which the job does work of its own */
};

/* Makes this process the first to be killed for memory. */
void sampler_become_dispensable(void);
/* Only for a process that does nothing else of worth, since it makes that the first to be killed for memory.
 * Reads SETTING_SAMPLE and SETTING_COUNTERS, and returns NULL if both are off. The other functions take NULL and do
 * nothing. */
struct sampler *sampler_new(const struct sampler_options *options);
/* Returns at once, with 0 or an errno. Its threads block all signals, and wait for no child. */
int sampler_start(struct sampler *sampler, pid_t pid);
/* Whether every process has ended. */
bool sampler_is_done(const struct sampler *sampler);
/* Writes what is left, and frees the sampler. If the process was killed, the report shows where its threads stood.
 * Returns 0, or the errno of a loss that no recording tells of. */
int sampler_stop(struct sampler *sampler, bool was_killed);
const char *sampler_error_text(int error);

/* For `zprof doctor`: says in a line on the heap which way of sampling this machine allows. Returns whether that is
 * the full one. */
bool sampler_describe_machine(char **line);
