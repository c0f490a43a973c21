#include "preload/endings.h"

#include "core/host_guard.h"
#include "core/settings.h"
#include "preload/auto/auto.h"
#include "preload/outputs.h"
#include "preload/process/mode.h"
#include "preload/process/next.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define WRAPPED(X) X(_exit) X(kill)
FIND_NEXT_AT_LOAD(WRAPPED)

/* What at_quick_exit() calls, from a stub at the far end of the library that the start would have to page in. */
int __cxa_at_quick_exit(void (*handler)(void), void *library);

void endings_init(void)
{
    __cxa_at_quick_exit(outputs_finish, NULL);
}

/* The program's buffered output goes first, so that a kill during a long export cannot take it. If writing it raises
 * a signal, as into a closed pipe, that waits until the trace is safe. */
static void finish_at_exit(int status, void *unused)
{
    (void)status;
    (void)unused;
    GUARD_HOST_INTERRUPTIBLE();
    sigset_t held;
    fcloseall(); /* what exit() does next. Unlike fflush(NULL), it waits for no thread that is reading a stream */
    sigpending(&held);
    if (session_bound_mode && session_is_own_process() && !inside_signal_handler())
        auto_finish();
    outputs_finish();
    if (sigismember(&held, SIGPIPE)) /* again, since a failed message of ours discards it */
        raise(SIGPIPE);
}

/* Other libraries' destructors follow ours and may still record. A handler added now runs after them all. */
__attribute__((destructor)) static void schedule_finish(void)
{
    if (settings_want_recording() && on_exit(finish_at_exit, NULL) != 0)
        outputs_finish();
}

EXPORT void _exit(int status)
{
    outputs_finish();
    CALL_NEXT(_exit, status);
    __builtin_unreachable();
}

EXPORT void _Exit(int status)
{
    _exit(status);
}

static bool would_end_this_process(pid_t pid, int signal)
{
    struct sigaction action;
    sigset_t blocked;
    /* The first process of a container ignores signals that it has no handler for. */
    return pid == getpid() && pid != 1 && sigaction(signal, NULL, &action) == 0 && action.sa_handler == SIG_DFL &&
           sigprocmask(SIG_BLOCK, NULL, &blocked) == 0 && !sigismember(&blocked, signal);
}

/* After Ctrl-C, Python ends by sending itself SIGINT, so that its parent sees why. No exit handler runs. */
EXPORT int kill(pid_t pid, int signal)
{
    if (signal == SIGINT && would_end_this_process(pid, signal))
        outputs_finish();
    return CALL_NEXT(kill, pid, signal);
}
