/* Where a thread blocked, and who woke it. A switch has no stack, so a thread that has blocked is looked at soon after.
 * One that was missed is taken to have waited where it did for about as long before. */
#pragma once

#include "core/sample/watch.h"

#define BRIEF_NS 250000
#define LOOKING_INTERVAL_NS NS_PER_MS

/* Adds a turn to the batch. `stack` may be NULL. */
void turn_tell(struct watch *watch, const struct watched_process *process, const struct watched_thread *thread,
               int64_t ns, struct sample turn, const struct raw_sample *stack);
/* Unless the time in the queue was short. */
void turn_tell_queue(struct watch *watch, const struct watched_process *process, const struct watched_thread *thread,
                     int64_t since_ns, int64_t ns, pid_t rival);

/* Its waker is found later, once the records of all cores are in. */
void blocks_note_resume(struct watch *watch, struct watched_process *process, struct watched_thread *thread,
                        const struct perf_record *record);
void blocks_resolve_all(struct watch *watch);
/* At some of the threads that have blocked since the last time. */
void blocks_look(struct watch *watch, int64_t now_ns);
