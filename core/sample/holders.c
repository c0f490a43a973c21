#include "core/sample/holders.h"

#include "core/clock.h"
#include "core/files.h"
#include "core/sample/descriptors.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define MOST_PROCESSES 4096
#define MOST_CHANNELS 16384
#define MOST_KEYS 65536
#define MOST_DESCRIPTORS 2048 /* of one process */
#define BURST_NS (40 * NS_PER_MS)
#define SCAN_REST 200                 /* times as long as a scan took, before a key that it lacked is sought again */
#define TRUST_NS (250 * NS_PER_MS)    /* likewise for a key that it found */
#define MEMORY_NS (2 * NS_PER_SECOND) /* for ends that were closed, and processes that have ended */
#define STILL_HELD INT64_MAX

struct holder {
    struct map keys; /* to when a scan first missed each, or STILL_HELD */
    int64_t first_ns, scanned_ns, cost_ns;
    int64_t alive_ns, ended_ns; /* the last scan that found it, and the first that did not */
    pid_t parent;
};

struct channel {
    int64_t first_ns;
    bool was_searched, has_holder;
};

struct scan {
    struct holders *holders;
    struct holder *holder;
    pid_t pid;
    size_t count;
};

static void add_key(struct scan *scan, uint64_t key)
{
    struct channel *channel = map_find(&scan->holders->channels, key);
    if (channel)
        channel->has_holder = true;
    if (key)
        *(int64_t *)map_add(&scan->holder->keys, key, sizeof(int64_t)) = STILL_HELD;
}

static bool add_descriptor(int directory, const char *name, void *context)
{
    (void)directory;
    struct scan *scan = context;
    if (*name == '.')
        return true;
    bool is_epoll;
    struct channel_end end =
        descriptor_describe(&scan->holders->sockets, scan->pid, (int)strtol(name, NULL, 10), &is_epoll);
    add_key(scan, end.gives[0]);
    add_key(scan, end.gives[1]);
    return ++scan->count < MOST_DESCRIPTORS;
}

static void scan_process(struct holders *holders, struct holder *holder, pid_t pid, int64_t now_ns)
{
    int64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID), *missed_ns;
    struct map old = holder->keys;
    holder->keys = (struct map){0};
    map_each (missed_ns, &old) {
        if (*missed_ns > now_ns - MEMORY_NS)
            *(int64_t *)map_add(&holder->keys, map_key_of(missed_ns), sizeof *missed_ns) = MIN(*missed_ns, now_ns);
    }
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/fd", pid);
    struct scan scan = {holders, holder, pid, 0};
    int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory >= 0) {
        directory_visit(directory, add_descriptor, &scan);
        close(directory);
    }
    struct task task = {.pid = pid, .tid = pid};
    struct task_status status;
    if ((!holder->parent || holder->ended_ns) && task_read_status(&task, &status))
        holder->parent = status.parent;
    task_close(&task);
    /* One that is ending has closed everything. */
    if (scan.count) {
        holder->alive_ns = now_ns;
        holder->ended_ns = 0;
    } else if (!holder->ended_ns) {
        holder->ended_ns = now_ns;
    }
    holders->key_count += holder->keys.count - old.count;
    map_free(&old);
    holder->scanned_ns = now_ns;
    holder->cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
    budget_spend(&holders->budget, now_ns, holder->cost_ns);
}

static struct holder *holder_of(struct holders *holders, pid_t pid, int64_t now_ns)
{
    struct holder *holder = map_add(&holders->processes, pid, sizeof *holder);
    if (!holder->first_ns)
        holder->first_ns = now_ns;
    return holder;
}

static void forget_processes(struct holders *holders, int64_t ended_before_ns)
{
    pid_list ended = {0};
    struct holder *holder;
    map_each (holder, &holders->processes) {
        if ((holder->ended_ns ? holder->ended_ns : INT64_MAX) > ended_before_ns)
            continue;
        holders->key_count -= holder->keys.count;
        map_free(&holder->keys);
        *array_push(&ended) = (pid_t)map_key_of(holder);
    }
    array_each (pid, &ended)
        map_remove(&holders->processes, *pid);
    array_free(&ended);
}

static void keep_bounds(struct holders *holders)
{
    if (holders->processes.count < MOST_PROCESSES && holders->key_count < MOST_KEYS &&
        holders->channels.count < MOST_CHANNELS)
        return;
    forget_processes(holders, INT64_MAX);
    map_free(&holders->channels);
}

/* Scans the waiter, its children, its parent and siblings, and whoever was asked about before. Half of the budget is
 * left for questions. */
static bool scan_candidates(struct holders *holders, pid_t pid, pid_t tid, int64_t now_ns)
{
    if (!budget_allows(&holders->budget, now_ns, BURST_NS / 2))
        return false;
    forget_processes(holders, now_ns - MEMORY_NS);
    struct holder *holder = holder_of(holders, pid, now_ns);
    scan_process(holders, holder, pid, now_ns);
    pid_list candidates = {0};
    procfs_list_children(pid, tid, &candidates);
    if (tid != pid)
        procfs_list_children(pid, pid, &candidates);
    if (holder->parent > 1) {
        *array_push(&candidates) = holder->parent;
        procfs_list_children(holder->parent, holder->parent, &candidates);
    }
    map_each (holder, &holders->processes) {
        if (!holder->ended_ns)
            *array_push(&candidates) = (pid_t)map_key_of(holder);
    }
    bool is_whole = true;
    array_each (candidate, &candidates) {
        if (!(is_whole = budget_allows(&holders->budget, now_ns, BURST_NS / 2)))
            break;
        holder = holder_of(holders, *candidate, now_ns);
        if (holder->scanned_ns != now_ns && *candidate != getpid())
            scan_process(holders, holder, *candidate, now_ns);
    }
    array_free(&candidates);
    return is_whole;
}

void holders_search(struct holders *holders, const struct wait_target *target, pid_t tid)
{
    keep_bounds(holders);
    bool has_new = false;
    for (const uint64_t *key = target->channels; key < target->channels + target->channel_count; key++) {
        if (channel_key_kind(*key) <= KEY_CHILD_OF)
            continue;
        struct channel *channel = map_add(&holders->channels, *key, sizeof *channel);
        if (!channel->first_ns)
            channel->first_ns = target->seen_ns;
        has_new |= !channel->was_searched && !channel->has_holder;
    }
    if (!has_new || !scan_candidates(holders, target->pid, tid, target->seen_ns))
        return;
    for (size_t index = 0; index < target->channel_count; index++) {
        struct channel *channel = map_find(&holders->channels, target->channels[index]);
        if (channel)
            channel->was_searched = true;
    }
}

bool holders_include(struct holders *holders, pid_t pid, uint64_t key, int64_t since_ns)
{
    enum key_kind kind = channel_key_kind(key);
    if (kind == KEY_ANYONE || kind == KEY_PROCESS)
        return kind == KEY_ANYONE || key == channel_key(KEY_PROCESS, pid);
    keep_bounds(holders);
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    struct holder *holder = holder_of(holders, pid, now_ns);
    const struct channel unseen = {.first_ns = since_ns}, *channel = map_find(&holders->channels, key);
    channel = channel ? channel : &unseen;
    const int64_t *missed_ns = map_find(&holder->keys, key);
    bool is_held = kind == KEY_CHILD_OF ? holder->parent : missed_ns && *missed_ns == STILL_HELD;
    bool is_stale = now_ns - holder->scanned_ns > (is_held ? TRUST_NS : SCAN_REST * holder->cost_ns) ||
                    (!is_held && holder->scanned_ns < channel->first_ns);
    if (is_stale && budget_allows(&holders->budget, now_ns, BURST_NS))
        scan_process(holders, holder, pid, now_ns);
    if (kind == KEY_CHILD_OF)
        return holder->parent ? key == channel_key(KEY_CHILD_OF, holder->parent)
                              : !holder->ended_ns || holder->ended_ns > since_ns;
    if ((missed_ns = map_find(&holder->keys, key)))
        return *missed_ns > since_ns;
    if (kind < KEY_READ_END)
        return false;
    /* It may have closed that end before anybody looked. */
    if (holder->alive_ns < channel->first_ns)
        return !holder->ended_ns || holder->ended_ns > since_ns;
    return !channel->has_holder && (!channel->was_searched || holder->first_ns > since_ns);
}

void holders_free(struct holders *holders)
{
    forget_processes(holders, INT64_MAX);
    map_free(&holders->processes);
    map_free(&holders->channels);
    sockets_free(&holders->sockets);
}
