/* What samples alone say of threads that work together: whom one waits for when it spins, polls or has no turns, and
 * how many of its fellows are idle while one works. */
#pragma once

#include "sinks/replay/process_replay.h"

/* The thread works, or waits for something that is no thread. */
void teams_note_activity(struct host_thread *thread, int64_t ns);
/* The thread was found on a CPU in this place. Sets how much of that time the idle ones could take over. */
void teams_note_work(struct host_thread *thread, place_id place, bool holds_gil, int64_t ns);
/* Makes the wait until `ns` one for the busiest thread that could end it. Returns whether there is one. */
bool teams_borrow(struct host_thread *thread, const struct sample *wait, int64_t ns);
/* The same for a thread that spins at `place`. Such a team goes in step, so it follows the other. */
bool teams_spin(struct host_thread *thread, const struct sample *sample, place_id place, int64_t ns);
/* The thread has stopped spinning, if it did. */
void teams_end_spin(struct host_thread *thread, int64_t ns);
