/* Which processes hold which ends of channels, or did until lately. */
#pragma once

#include "core/sample/sockets.h"
#include "core/sample/target.h"

/* A zeroed one is empty. */
struct holders {
    struct sockets sockets;
    struct map processes, channels;
    size_t key_count; /* of all the processes */
    struct time_budget budget;
};

/* While the wait lasts, looks for who holds the channels that are new: its end may be that they are closed. */
void holders_search(struct holders *holders, const struct wait_target *target, pid_t tid);
/* Whether the process has held that end at some time since then. */
bool holders_include(struct holders *holders, pid_t pid, uint64_t key, int64_t since_ns);
void holders_free(struct holders *holders);
