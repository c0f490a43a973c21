/* The recorder's one slow path. Each pass first brings the thread's stream up to date with all that has happened since
 * its last, and afterwards opens the fast path again if it can. */
#pragma once

#include "core/write/thread.h"

/* A NULL `body` is the name alone. Both return the zone's level. */
int slow_path_begin(struct open_zone zone, enum record_type type, const void *body, size_t body_size);
/* Call it with the recorder busy. */
int slow_path_end(uint32_t domain, int32_t result, uint64_t tick);
/* Returns whether the record was written. One that `is_event` counts as dropped otherwise, inside the window. Any other
 * concerns what is already written, so the window does not matter to it. */
bool slow_path_write(enum record_type type, const void *body, size_t body_size, bool is_event);
/* For threads_init(). */
void slow_path_end_thread(struct thread *thread);
