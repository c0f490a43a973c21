/* Says once, while the program runs, that it is stuck. The sampler tells when it last did any work; after a long
 * quiet, a child process makes a report of the recording so far, which decides. */
#pragma once

#include "core/base.h"

#include <sys/types.h>

struct stall_watch {
    const char *folder;
    int64_t *moved_ns; /* shared with the sampler; NULL if there is no watching */
    int64_t quiet_since_ns, next_look_ns, rested_ns;
    pid_t looker;
};

/* Before the sampler starts. */
struct stall_watch stall_watch_new(const char *folder);
/* Each second or so. Nothing in it can end this process. */
void stall_watch_tend(struct stall_watch *watch);
void stall_watch_end(struct stall_watch *watch);
