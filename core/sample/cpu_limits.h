/* What holds a job back from the CPUs: the cores that each process may use, and its cgroup's quota. */
#pragma once

#include "core/base.h"

struct watch;

/* Of one process. Its threads may change their cores, so the set that holds while they queue is voted in. */
struct usable_cores {
    uint32_t hash, looks;
    int64_t lead_ns;
};

/* A cgroup that has a quota. */
struct quota {
    char folder[512];
    double cores;
    int64_t first_throttled_ns;
};

/* Of the job. A zeroed one knows nothing yet. */
struct cpu_limits {
    struct quota quotas[8];
    size_t quota_count;
    uint64_t cgroups_hash; /* of the latest process that was asked */
    int64_t looked_ns, told_ns;
};

/* After each round of polls. It tells the report what has changed. */
void cpu_limits_look(struct watch *watch);

/* Adds the quotas of a cgroup and of those above it. `cgroups` is the text of /proc/PID/cgroup. */
void cpu_limits_find_quotas(struct cpu_limits *limits, const char *root, const char *cgroups);
/* The quota that has throttled longest since it was found, or NULL. Each CPU's time counts. */
const struct quota *cpu_limits_tightest(const struct cpu_limits *limits, int64_t *throttled_ns);
