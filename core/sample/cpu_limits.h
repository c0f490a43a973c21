/* What holds a job back from the CPUs: the cores that each process may use, and its cgroup's quota. */
#pragma once

#include "core/sample/quotas.h"

struct watch;

/* Of one process. Its threads may change their cores, so the set that holds while they queue is voted in. */
struct usable_cores {
    uint32_t hash, looks;
    int64_t lead_ns;
};

/* Of the job. A zeroed one knows nothing yet. */
struct cpu_limits {
    struct quotas quotas;
    uint64_t cgroups_hash; /* of the latest process that was asked */
    int64_t looked_ns, told_ns;
};

/* After each round of polls. It tells the report what has changed. */
void cpu_limits_look(struct watch *watch);
