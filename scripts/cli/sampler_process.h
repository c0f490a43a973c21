/* The sampler in a process of its own. It reads whatever binaries the program maps, and may run out of memory or crash:
 * that ends the sampling, and nothing else. */
#pragma once

#include "core/sample/sampler.h"

/* A zeroed one does nothing. */
struct sampler_process {
    pid_t pid; /* 0 once it has ended */
    int socket;
    bool has_failed; /* and the cause was given */
    bool was_killed;
};

/* For a process that is still to be started, beneath the sampler. */
struct sampled_parent {
    /* Runs in the sampler's process, and forks the one whose next child is to be sampled. That closes `unwanted`. */
    pid_t (*fork)(void *context, int unwanted);
    void *context;
    int own_descriptor; /* which the sampler closes */
};

/* Returns once it is ready, or has failed. `parent` may be NULL. It dies with this process. */
void sampler_process_new(struct sampler_process *sampler, struct sampler_options options,
                         const struct sampled_parent *parent);
void sampler_process_start(struct sampler_process *sampler, pid_t pid);
/* Without a parent, it ends by itself after the last process that it samples. */
bool sampler_process_has_ended(struct sampler_process *sampler);
/* Waits until it has written what is left, and until the parent has ended. */
void sampler_process_stop(struct sampler_process *sampler, bool was_killed);
