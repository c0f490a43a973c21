/* Calls that change what the process may do, and that zprof must prepare for. */
#include "core/write/drain.h"
#include "preload/process/mode.h"
#include "preload/process/next.h"

#include <sched.h>

#define WRAPPED(X) X(unshare) X(setns)
FIND_NEXT_AT_LOAD(WRAPPED)

/* The kernel refuses some namespaces to a process with a second thread. */
static void become_single_threaded(void)
{
    if (session_is_own_process())
        drain_stop();
}

EXPORT int unshare(int flags)
{
    become_single_threaded();
    return CALL_NEXT(unshare, flags);
}

EXPORT int setns(int fd, int type)
{
    become_single_threaded();
    return CALL_NEXT(setns, fd, type);
}
