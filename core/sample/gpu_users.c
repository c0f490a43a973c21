#include "core/sample/gpu_users.h"

#include "core/containers.h"
#include "core/counters.h"
#include "core/files.h"
#include "core/format.h"

#include <dirent.h>
#include <string.h>
#include <unistd.h>

/* Some hundred times what looking at one takes. That is not measured, since gVisor's CPU clock jumps by 10 ms. */
#define REST_PER_ENTRY_NS (2 * NS_PER_MS)

/* 0 unless it uses a GPU. */
static pid_t gpu_user_of(const char *recording)
{
    char *gpus = text_format("%s/" USED_GPUS_FILE, recording), *state = text_format("%s/" STATE_FILE, recording);
    struct state_identity identity = {0};
    char bytes[sizeof identity + 1];
    if (access(gpus, F_OK) == 0 && file_read_text(state, bytes, sizeof bytes) == sizeof identity)
        memcpy(&identity, bytes, sizeof identity);
    free(gpus);
    free(state);
    return state_identity_is_intact(&identity) ? (pid_t)identity.pid : 0;
}

void gpu_users_find(struct gpu_users *users, const char *folder,
                    void (*found)(void *context, pid_t pid, const char *recording), void *context)
{
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC), rest_ns = 0;
    DIR *listing = now_ns < users->next_search_ns ? NULL : opendir(folder);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing)); rest_ns += REST_PER_ENTRY_NS) {
        char *path = text_format("%s/%s", folder, entry->d_name);
        pid_t pid = text_ends_with(path, RECORDING_ENDING) ? gpu_user_of(path) : 0;
        if (pid)
            found(context, pid, path);
        free(path);
    }
    closedir(listing);
    users->next_search_ns = now_ns + MIN(rest_ns, 2 * NS_PER_SECOND);
}
