/* A signal does not say whether it was sent to `zprof run` alone or to its whole process group, where the program has
 * it already. The keeper is in the same group, and gets only the latter. These run there, with all signals blocked. */
#pragma once

#include "core/base.h"

#include <signal.h>

/* Takes and remembers the pending signals, but for SIGCHLD. */
void group_signals_take(void);
/* For those that came before the program's start, which it has not had. */
void group_signals_forget(void);
/* Whether a signal that `zprof run` took at this time came here too. */
bool group_signals_include(const siginfo_t *signal, int64_t taken_ns);
