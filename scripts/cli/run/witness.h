/* A signal does not say whether it was sent to `zprof run` alone or to its whole process group, where the program has
 * it already. A small process in the same group tells: it gets only the latter. */
#pragma once

#include <signal.h>
#include <stdbool.h>

/* Starts the witness unless it runs. It tells of the signals that are blocked, which must include SIGRTMAX. */
void witness_start(const sigset_t *blocked);
/* Whether the signal that was just taken came to the witness too. */
bool witness_saw(const siginfo_t *signal);
void witness_stop(void);
