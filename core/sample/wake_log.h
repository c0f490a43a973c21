/* The wakes that a sampled process has noted: which of its threads signalled which futex, and when. */
#pragma once

#include "core/base.h"

#include <sys/types.h>

/* One for each process. A zeroed one is not yet open. */
struct wake_log {
    struct wake_history *history;
};

/* Is cheap, opens the log once the process has one, and keeps the last 8,192 wakes. The process has room for 4,096
 * between two calls. Only one thread may call it. */
void wake_log_drain(struct wake_log *log, pid_t pid, int64_t now_ns);
/* The thread, by the id that it knows itself by, that made the latest wake in that span on an object which holds that
 * address; or 0. Times are on CLOCK_MONOTONIC. */
pid_t wake_log_find(const struct wake_log *log, uint64_t futex_address, int64_t from_ns, int64_t until_ns, int64_t *ns);
void wake_log_close(struct wake_log *log);
