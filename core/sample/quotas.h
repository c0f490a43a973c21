/* The CPU quotas of cgroups, of version 1 or 2. */
#pragma once

#include "core/sample/cgroups.h"

/* A cgroup that has a quota. */
struct quota {
    char folder[CGROUP_FOLDER_MAX];
    double cores;
    int64_t first_throttled_ns;
};

/* A zeroed one is empty. */
struct quotas {
    struct quota items[8];
    size_t count;
};

/* Adds the quotas of a cgroup and of those above it. `cgroups` is the text of /proc/PID/cgroup. */
void quotas_find(struct quotas *quotas, const char *root, const char *cgroups);
/* The quota that has throttled longest since it was found, or NULL. Each CPU's time counts. */
const struct quota *quotas_tightest(const struct quotas *quotas, int64_t *throttled_ns);
