#include "scripts/cli/run/group_signals.h"

#include "core/clock.h"

#include <string.h>

/* Service managers and schedulers signal a job's processes one by one. */
#define GRACE_NS (20 * NS_PER_MS)
/* Launchers signal a process and then its group, and to the program those would have been one. */
#define SAME_SIGNAL_NS (100 * NS_PER_MS)

static struct {
    pid_t sender;
    int64_t
        asked_ns; /* the first question after it came, since `zprof run` may be slow to take its own; 0 before that */
    unsigned unmatched;
} latest[NSIG];

void group_signals_take(void)
{
    sigset_t signals;
    sigfillset(&signals);
    sigdelset(&signals, SIGCHLD);
    for (siginfo_t info; sigtimedwait(&signals, &info, &(struct timespec){0}) > 0;) {
        latest[info.si_signo].sender = info.si_pid;
        latest[info.si_signo].asked_ns = 0;
        latest[info.si_signo].unmatched++;
    }
}

void group_signals_forget(void)
{
    group_signals_take();
    memset(latest, 0, sizeof latest);
}

bool group_signals_include(const siginfo_t *signal, int64_t taken_ns)
{
    __auto_type same = &latest[signal->si_signo];
    bool is_counted = signal->si_signo >= SIGRTMIN; /* these never merge */
    if (!is_counted || !same->unmatched) {
        clock_sleep(GRACE_NS);
        group_signals_take();
    }
    for (int number = 1; number < NSIG; number++)
        latest[number].asked_ns = latest[number].asked_ns ? latest[number].asked_ns : clock_ns(CLOCK_MONOTONIC);
    if (!same->unmatched)
        return false;
    same->unmatched -= is_counted;
    return is_counted || (same->sender == signal->si_pid && same->asked_ns > taken_ns - SAME_SIGNAL_NS);
}
