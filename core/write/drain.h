/* The two threads that spare the host's a wait: one drains rings, and one waits for the jobs that retire segments. A
 * standing thread changes the host (unshare fails, Python warns at fork), so each runs only under load and ends when
 * idle. Nothing depends on them: where they cannot start, a recording thread does their work itself. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

enum helper_kind { HELPER_DRAIN, HELPER_RETIRE, HELPER_KINDS };

void drain_init(void);
void drain_configure(bool (*allows_threads)(void));
/* pthread_create() with a stack that is enough for zprof's own code. */
bool small_thread_create(pthread_t *thread, void *(*work)(void *), void *argument);
/* Starts the thread unless it runs, or cannot safely be started here. Returns whether it runs. Not under a lock. */
bool drain_start(enum helper_kind kind);
/* Ends both threads, and returns once the kernel no longer counts them. Load may start them again. */
void drain_stop(void);
void drain_after_fork(void);
