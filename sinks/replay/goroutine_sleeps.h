/* A goroutine's sleep shows only once some thread has nothing else to do, and waits it out. It began earlier, and maybe
 * on another thread. */
#pragma once

#include "sinks/replay/process_replay.h"

/* The thread has left the function in which it was last sampled. */
void goroutine_sleeps_note_leaving(struct thread_links *links, int64_t ns);
/* Once a block is in the thread's links. Sets where its sleeper, if any, fell asleep. */
void goroutine_sleeps_block(struct host_thread *thread);
/* For a block that ran out. */
void goroutine_sleeps_end(struct host_thread *thread, int64_t ns);
