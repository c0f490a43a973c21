/* The keeper is the program's parent: a small process that does nothing that can fail.
 *
 *     zprof run ── the sampler ── the keeper ── the program
 *
 * Under Yama only an ancestor may read a process, so the sampler stands above the program. The keeper stands between
 * them, so that the program does not lose its parent if the sampler dies. */
#pragma once

#include "scripts/cli/sampler_process.h"

#include <signal.h>

struct program_state {
    pid_t keeper, pid;
    int error; /* the errno of a start that failed */
    bool is_stopped, has_ended;
    int wait_status;
    bool was_brief;             /* too short for samples to say anything */
    int64_t cpu_ns, peak_bytes; /* of it and the descendants that it waited for */
};

struct keeper {
    /* Set before the start. The first runs in the keeper, and the second in its child, where it returns an errno. */
    void (*prepare)(void *context);
    int (*exec)(void *context);
    void *context;
    struct program_state program; /* as of the last call */
    int socket, far_end;
};

/* Starts the sampler, the keeper and the program. All signals must be blocked. `sampling` may be NULL. From now on,
 * this process gets SIGCHLD when the program's state changes, and its death kills the program. */
void keeper_start(struct keeper *keeper, struct sampler_process *sampler, const struct sampler_options *sampling);
const struct program_state *keeper_look(struct keeper *keeper);
/* Sends the program a signal that this process has just taken, unless the program has had it too. */
void keeper_pass_on(struct keeper *keeper, const siginfo_t *signal);
/* Once the program has ended. */
void keeper_stop(struct keeper *keeper);
