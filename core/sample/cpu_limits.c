#include "core/sample/cpu_limits.h"

#include "core/clock.h"
#include "core/files.h"
#include "core/sample/watch.h"

#include <sched.h>
#include <stdio.h>
#include <string.h>

#define LOOK_INTERVAL_NS (100 * NS_PER_MS)
#define MOST_CPUS 8192
#define CGROUP_ROOT "/sys/fs/cgroup"

/* The number that follows `key` in a cgroup's file; 0 if there is none. */
static int64_t read_number(const char *folder, const char *file, const char *key)
{
    char path[600], text[1024];
    snprintf(path, sizeof path, "%s/%s", folder, file);
    const char *found = file_read_text(path, text, sizeof text) ? strstr(text, key) : NULL;
    return found ? strtoll(found + strlen(key), NULL, 10) : 0;
}

/* In this and the next, one term is version 1's and the other version 2's. */
static int64_t read_throttled_ns(const char *folder)
{
    return read_number(folder, "cpu.stat", "throttled_time ")
               ?: read_number(folder, "cpu.stat", "throttled_usec ") * 1000;
}

static void add_quota(struct cpu_limits *limits, struct quota *quota)
{
    int64_t us = read_number(quota->folder, "cpu.cfs_quota_us", "") ?: read_number(quota->folder, "cpu.max", "");
    if (us <= 0 || limits->quota_count == COUNT_OF(limits->quotas))
        return;
    for (size_t index = 0; index < limits->quota_count; index++) {
        if (strcmp(limits->quotas[index].folder, quota->folder) == 0)
            return;
    }
    int64_t period_us =
        read_number(quota->folder, "cpu.cfs_period_us", "") ?: read_number(quota->folder, "cpu.max", " ");
    quota->cores = (double)us / (double)MAX(period_us, 1);
    quota->first_throttled_ns = read_throttled_ns(quota->folder);
    limits->quotas[limits->quota_count++] = *quota;
}

/* A container may see its own cgroup at the root, and none of the folders on the way to it. */
void cpu_limits_find_quotas(struct cpu_limits *limits, const char *root, const char *cgroups)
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
            add_quota(limits, &quota);
    }
}

const struct quota *cpu_limits_tightest(const struct cpu_limits *limits, int64_t *throttled_ns)
{
    const struct quota *tightest = NULL;
    *throttled_ns = 0;
    for (const struct quota *quota = limits->quotas; quota < limits->quotas + limits->quota_count; quota++) {
        int64_t ns = read_throttled_ns(quota->folder) - quota->first_throttled_ns;
        tightest = ns > *throttled_ns ? quota : tightest;
        *throttled_ns = MAX(*throttled_ns, ns);
    }
    return tightest;
}

static void look_at_cgroup(struct cpu_limits *limits, pid_t pid)
{
    char path[32], text[4096];
    snprintf(path, sizeof path, "/proc/%d/cgroup", pid);
    size_t length = file_read_text(path, text, sizeof text);
    uint64_t hash = length ? hash_bytes(text, length, 0) : limits->cgroups_hash;
    if (hash != limits->cgroups_hash)
        cpu_limits_find_quotas(limits, CGROUP_ROOT, text);
    limits->cgroups_hash = hash;
}

/* Each thread may be pinned to a core of its own, so those of all that have run are put together. */
static void look_at_cores(struct watch *watch, struct watched_process *process)
{
    cpu_set_t all[MOST_CPUS / CPU_SETSIZE] = {0}, own[COUNT_OF(all)];
    int64_t votes_ns = 0;
    struct watched_thread **slot;
    map_each (slot, &process->threads) {
        struct watched_thread *thread = *slot;
        int64_t ns = thread->times.queued_ns + thread->times.cpu_ns / 16;
        if (ns > thread->voted_ns && sched_getaffinity(thread->task.tid, sizeof own, own) == 0) {
            CPU_OR_S(sizeof all, all, all, own);
            votes_ns += MIN(ns - thread->voted_ns, 2 * LOOK_INTERVAL_NS);
        }
        thread->voted_ns = ns;
    }
    struct usable_cores *cores = &process->cores;
    uint32_t hash = votes_ns ? hash_bytes(all, sizeof all, 0) : 0;
    cores->lead_ns += hash == cores->hash ? votes_ns : -votes_ns;
    if (cores->lead_ns >= 0)
        return;
    cores->hash = hash;
    cores->lead_ns = -cores->lead_ns;
    watch_tell_fact(watch, process, FACT_SAMPLING, SAMPLING_CORES,
                    text_format("%d %x", CPU_COUNT_S(sizeof all, all), hash));
}

void cpu_limits_look(struct watch *watch)
{
    struct cpu_limits *limits = &watch->cpu_limits;
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC), throttled_ns;
    if (watch->method == METHOD_NONE || now_ns - limits->looked_ns < LOOK_INTERVAL_NS)
        return;
    limits->looked_ns = now_ns;
    struct watched_process **slot, *oldest = NULL;
    map_each (slot, &watch->processes) {
        struct watched_process *process = *slot;
        if (process->is_ignored || process->has_ended)
            continue;
        uint32_t looks = ++process->cores.looks;
        if (!(looks & (looks - 1))) /* a process that is moved is moved early */
            look_at_cgroup(limits, process->pid);
        look_at_cores(watch, process);
        oldest = oldest && oldest->subject < process->subject ? oldest : process;
    }
    /* A recording keeps every value that a fact has had, so they are told ever more rarely. */
    const struct quota *quota = cpu_limits_tightest(limits, &throttled_ns);
    if (!quota || !oldest || throttled_ns <= limits->told_ns + limits->told_ns / 64)
        return;
    limits->told_ns = throttled_ns;
    watch_tell_fact(watch, oldest, FACT_SAMPLING, SAMPLING_THROTTLED,
                    text_format("%lld %lld", (long long)throttled_ns, (long long)(1000 * quota->cores + 0.5)));
}
