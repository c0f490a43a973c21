/* Go's threads only lend themselves to goroutines, which wait for each other where no thread blocks. What shows is that
 * an idle thread is handed work, and that a thread's samples pass from one goroutine to another. Goroutines are told
 * apart by the functions that they began in. */
#pragma once

#include "sinks/replay/process_replay.h"

/* Whether the thread's block is a search for a goroutine to run. */
bool goroutines_is_idle_block(struct host_thread *thread);
/* Once the block is in its links. */
void goroutines_block(struct host_thread *thread);
/* Ends such a block. */
void goroutines_hand_over(struct host_thread *thread, struct host_thread *waker, int64_t ns);
/* For a sample on a CPU, before the time up to it is charged. */
void goroutines_add_sample(struct host_thread *thread, name_id frame, int64_t ns);
void goroutines_end(struct host_thread *thread, int64_t ns);
