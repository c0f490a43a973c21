/* Turns the kernel's switch records into turns: when each thread started, blocked, got a core and ended. */
#pragma once

#include "core/sample/watch.h"

/* Turns are told up to this long after they happen. */
#define TURN_DELAY_NS (30 * NS_PER_MS)

void turns_start(struct watch *watch, struct perf *perf);
/* Takes any record. A fork's or an exec's process is the new one. */
void turns_take(struct watch *watch, struct watched_process *process, const struct perf_record *record);
/* After the rings have been drained. Returns how soon that should be done again. */
int64_t turns_catch_up(struct watch *watch, int64_t now_ns);
/* A copy of the stack where the thread is known to be blocked, or NULL. */
struct raw_sample *turns_copy_wait(const struct watched_thread *thread);
void turns_free(struct turns *turns);
