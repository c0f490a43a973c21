/* A process's cgroups, of version 1 or 2. */
#pragma once

#include "core/base.h"

#define CGROUP_ROOT "/sys/fs/cgroup"
#define CGROUP_FOLDER_MAX 512

struct cgroup_walk {
    char folder[CGROUP_FOLDER_MAX];
    size_t top;
};

/* From the process's own cgroup to those above it. `cgroups` is the text of /proc/PID/cgroup. A container may see its
 * own at the root, and none of the folders on the way to it. */
struct cgroup_walk cgroup_walk(const char *root, const char *cgroups, const char *controller);
bool cgroup_next(struct cgroup_walk *walk);
/* The number that follows `key` in a file; 0 if there is none. */
int64_t cgroup_number(const char *folder, const char *file, const char *key);
