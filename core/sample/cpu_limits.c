#include "core/sample/cpu_limits.h"

#include "core/clock.h"
#include "core/files.h"

#include <sched.h>
#include <stdio.h>

#define LOOK_INTERVAL_NS (100 * NS_PER_MS)
#define MOST_CPUS 8192

static void look_at_cgroup(struct cpu_limits *limits, pid_t pid)
{
    char path[32], text[4096];
    snprintf(path, sizeof path, "/proc/%d/cgroup", pid);
    size_t length = file_read_text(path, text, sizeof text);
    uint64_t hash = length ? hash_bytes(text, length, 0) : limits->cgroups_hash;
    if (hash != limits->cgroups_hash)
        quotas_find(&limits->quotas, CGROUP_ROOT, text);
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
    const struct quota *quota = quotas_tightest(&limits->quotas, &throttled_ns);
    if (!quota || !oldest || throttled_ns <= limits->told_ns + limits->told_ns / 64)
        return;
    limits->told_ns = throttled_ns;
    watch_tell_fact(watch, oldest, FACT_SAMPLING, SAMPLING_THROTTLED,
                    text_format("%lld %lld", (long long)throttled_ns, (long long)(1000 * quota->cores + 0.5)));
}
