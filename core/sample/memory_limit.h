/* How much memory a process may have, and whether the kernel has killed for it. None of this allocates. */
#pragma once

#include "core/sample/cgroups.h"

#include <sys/types.h>

/* A zeroed one knows nothing yet. */
struct memory_limit {
    uint64_t cgroups_hash;
    uint64_t bytes;
    bool is_of_cgroup;                /* and not the machine's */
    char folder[CGROUP_FOLDER_MAX];   /* that counts the kills; empty if only the machine does */
    int64_t own_kills, machine_kills; /* that are accounted for */
};

/* `cgroups` is the text of /proc/PID/cgroup. Kills count from the first time that it is given. */
void memory_limit_read(struct memory_limit *limit, const char *root, const char *cgroups);
void memory_limit_find(struct memory_limit *limit, pid_t pid);
/* Whether there is a kill that has not been accounted for. It then is. */
bool memory_limit_take_kill(struct memory_limit *limit);
