/* Starts a program so that the host sees neither a child nor a SIGCHLD. Nothing here allocates from the heap or takes
 * a lock. The program has all signals blocked, and none of the host's descriptors unless it is lent stderr. */
#pragma once

#include "core/base.h"

#include <sys/types.h>

struct spawn {
    const char *const *arguments, *const *environment;
    bool lends_stderr;
    bool is_orphan; /* it is not waited for, outlives the host, and gets JOB_HOST_FD */
    /* The outcome: */
    pid_t pid;
    int wait_status;
    char *output; /* what it wrote to stdout; lasts until spawn_release() */
    size_t output_size, output_capacity;
};

/* Returns false if the program could not be started. The host's handlers may run while it waits. */
bool spawn_run(struct spawn *spawn);
void spawn_release(struct spawn *spawn);
/* In a process with its own copy of the host's descriptors: closes them. */
void spawn_leave_descriptors(bool keeps_stderr);
