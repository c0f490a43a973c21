#include "core/sample/quotas.h"

#include "core/files.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The number that follows `key` in a cgroup's file; 0 if there is none. */
static int64_t read_number(const char *folder, const char *file, const char *key)
{
    char path[600], text[1024];
    snprintf(path, sizeof path, "%s/%s", folder, file);
    const char *found = file_read_text(path, text, sizeof text) ? strstr(text, key) : NULL;
    return found ? strtoll(found + strlen(key), NULL, 10) : 0;
}

/* Here and below, version 1 is tried first, and then version 2. */
static int64_t read_throttled_ns(const char *folder)
{
    return read_number(folder, "cpu.stat", "throttled_time ")
               ?: read_number(folder, "cpu.stat", "throttled_usec ") * 1000;
}

static void add_quota(struct quotas *quotas, struct quota *quota)
{
    int64_t us = read_number(quota->folder, "cpu.cfs_quota_us", "") ?: read_number(quota->folder, "cpu.max", "");
    if (us <= 0 || quotas->count == COUNT_OF(quotas->items))
        return;
    for (size_t index = 0; index < quotas->count; index++) {
        if (strcmp(quotas->items[index].folder, quota->folder) == 0)
            return;
    }
    int64_t period_us =
        read_number(quota->folder, "cpu.cfs_period_us", "") ?: read_number(quota->folder, "cpu.max", " ");
    quota->cores = (double)us / (double)MAX(period_us, 1);
    quota->first_throttled_ns = read_throttled_ns(quota->folder);
    quotas->items[quotas->count++] = *quota;
}

/* A container may see its own cgroup at the root, and none of the folders on the way to it. */
void quotas_find(struct quotas *quotas, const char *root, const char *cgroups)
{
    const char *first = strstr(cgroups, ":cpu:") ?: strstr(cgroups, ":cpu,") ?: strstr(cgroups, ",cpu:");
    const char *line = first ?: strstr(cgroups, "::/"), *path = line ? strchr(line, '/') : NULL;
    struct quota quota;
    if (!path)
        return;
    size_t top = strlen(root) + (first ? strlen("/cpu") : 0);
    snprintf(quota.folder, sizeof quota.folder, "%s%s%.*s/", root, first ? "/cpu" : "", (int)strcspn(path, "\n"), path);
    for (char *slash; (slash = strrchr(quota.folder, '/')) && slash >= quota.folder + top;) {
        *slash = '\0';
        if (slash[-1] != '/')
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
