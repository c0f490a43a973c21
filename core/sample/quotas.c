#include "core/sample/quotas.h"

#include <string.h>

/* Here and below, version 1 is tried first, and then version 2. */
static int64_t read_throttled_ns(const char *folder)
{
    return cgroup_number(folder, "cpu.stat", "throttled_time ")
               ?: cgroup_number(folder, "cpu.stat", "throttled_usec ") * 1000;
}

static void add_quota(struct quotas *quotas, struct quota *quota)
{
    int64_t us = cgroup_number(quota->folder, "cpu.cfs_quota_us", "") ?: cgroup_number(quota->folder, "cpu.max", "");
    if (us <= 0 || quotas->count == COUNT_OF(quotas->items))
        return;
    for (size_t index = 0; index < quotas->count; index++) {
        if (strcmp(quotas->items[index].folder, quota->folder) == 0)
            return;
    }
    int64_t period_us =
        cgroup_number(quota->folder, "cpu.cfs_period_us", "") ?: cgroup_number(quota->folder, "cpu.max", " ");
    quota->cores = (double)us / (double)MAX(period_us, 1);
    quota->first_throttled_ns = read_throttled_ns(quota->folder);
    quotas->items[quotas->count++] = *quota;
}

void quotas_find(struct quotas *quotas, const char *root, const char *cgroups)
{
    for (struct cgroup_walk walk = cgroup_walk(root, cgroups, "cpu"); cgroup_next(&walk);) {
        struct quota quota;
        memcpy(quota.folder, walk.folder, sizeof quota.folder);
        add_quota(quotas, &quota);
    }
}

const struct quota *quotas_tightest(const struct quotas *quotas, int64_t *throttled_ns)
{
    const struct quota *tightest = NULL;
    *throttled_ns = 0;
    for (const struct quota *quota = quotas->items; quota < quotas->items + quotas->count; quota++) {
        int64_t ns = read_throttled_ns(quota->folder) - quota->first_throttled_ns;
        tightest = ns > *throttled_ns ? quota : tightest;
        *throttled_ns = MAX(*throttled_ns, ns);
    }
    return tightest;
}
