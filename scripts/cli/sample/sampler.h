/* Samples a process tree from outside, on threads of its own, into a companion recording for each process. */
#pragma once

#include "core/base.h"

#include <sys/types.h>

struct sampler;
struct store;

struct sampler_options {
    const char *folder;   /* where the companions go; it exists */
    int64_t run_start_ns; /* the run's, for its capture window; 0 if it has none */
    bool is_for_child;    /* the process will be this thread's next child, and is sampled from its exec on */
    bool shows_survivors; /* the report shows where the threads stand of processes that outlast the sampling */
};

/* Reads SETTING_SAMPLE and SETTING_COUNTERS, and returns NULL if both are off. The other functions take NULL and do
 * nothing. */
struct sampler *sampler_new(const struct sampler_options *options);
/* Returns at once. Its threads block all signals, and wait for no child. */
void sampler_start(struct sampler *sampler, pid_t pid);
/* Whether every process has ended. */
bool sampler_is_done(const struct sampler *sampler);
/* Writes what is left, and frees the sampler. If the process was killed, the report shows where its threads stood. */
void sampler_stop(struct sampler *sampler, bool was_killed);

/* For `zprof doctor`: says in a line on the heap which way of sampling this machine allows. Returns whether that is
 * the full one. */
bool sampler_describe_machine(char **line);
