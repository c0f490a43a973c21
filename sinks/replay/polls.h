/* A loop that wakes by the clock to see whether something has happened is one long wait. */
#pragma once

#include "sinks/replay/process_replay.h"

/* The thread's wait has ended by the clock. */
void polls_count(struct host_thread *thread, int64_t ns);
/* After a sleep. Returns whether the thread now follows a thread or child of its own that has just ended. */
bool polls_await_ended(struct host_thread *thread, int64_t ns);
/* One that `starter`, which may be NULL, had started has ended. */
void polls_note_end(struct host_thread *starter, int64_t ns);
