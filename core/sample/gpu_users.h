/* Finds the recordings whose processes have said that they use a GPU. */
#pragma once

#include "core/base.h"

#include <sys/types.h>

struct gpu_users {
    int64_t next_search_ns;
};

/* Tells of each in the folder, again and again. It rests in between, the longer the more recordings there are. */
void gpu_users_find(struct gpu_users *users, const char *folder,
                    void (*found)(void *context, pid_t pid, const char *recording), void *context);
