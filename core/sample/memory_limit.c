#include "core/sample/memory_limit.h"

#include "core/files.h"
#include "core/format.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define KILLS "\noom_kill "

/* Here and below, version 1 is tried first, and then version 2. Negative if the folder does not count them. */
static int64_t count_kills(const char *folder)
{
    const char *const files[] = {"memory.oom_control", "memory.events"};
    for (size_t index = 0; *folder && index < COUNT_OF(files); index++) {
        char path[CGROUP_FOLDER_MAX + 64];
        snprintf(path, sizeof path, "%s/%s", folder, files[index]);
        if (access(path, R_OK) == 0)
            return cgroup_number(folder, files[index], KILLS);
    }
    return -1;
}

void memory_limit_read(struct memory_limit *limit, const char *root, const char *cgroups)
{
    uint64_t hash = hash_bytes(cgroups, strlen(cgroups), 0);
    if (hash != limit->cgroups_hash)
        *limit = (struct memory_limit){hash, .own_kills = -1, .machine_kills = cgroup_number("/proc", "vmstat", KILLS)};
    limit->bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * getpagesize();
    limit->is_of_cgroup = false;
    for (struct cgroup_walk walk = cgroup_walk(root, cgroups, "memory"); cgroup_next(&walk);) {
        if (limit->own_kills < 0 && (limit->own_kills = count_kills(walk.folder)) >= 0)
            memcpy(limit->folder, walk.folder, sizeof limit->folder);
        uint64_t bytes =
            cgroup_number(walk.folder, "memory.limit_in_bytes", "") ?: cgroup_number(walk.folder, "memory.max", "");
        if (bytes && bytes < limit->bytes) {
            limit->bytes = bytes;
            limit->is_of_cgroup = true;
        }
    }
}

void memory_limit_find(struct memory_limit *limit, pid_t pid)
{
    char path[32], text[4096];
    snprintf(path, sizeof path, "/proc/%d/cgroup", pid);
    if (file_read_text(path, text, sizeof text) || !limit->bytes)
        memory_limit_read(limit, CGROUP_ROOT, text);
}

/* A launcher may have removed the cgroup by now. */
bool memory_limit_take_kill(struct memory_limit *limit)
{
    int64_t own = count_kills(limit->folder);
    bool is_new = own >= 0 ? own > limit->own_kills
                           : limit->bytes && cgroup_number("/proc", "vmstat", KILLS) > limit->machine_kills;
    limit->own_kills += is_new && own >= 0;
    limit->machine_kills += is_new;
    return is_new;
}
