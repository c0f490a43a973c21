#include "core/sample/wake_log.h"

void wake_log_drain(struct wake_log *log, pid_t pid, int64_t now_ns)
{
    (void)log, (void)pid, (void)now_ns;
}

pid_t wake_log_find(const struct wake_log *log, uint64_t futex_address, int64_t from_ns, int64_t until_ns, int64_t *ns)
{
    (void)log, (void)futex_address, (void)from_ns, (void)until_ns;
    *ns = 0;
    return 0;
}

void wake_log_close(struct wake_log *log)
{
    log->history = NULL;
}
