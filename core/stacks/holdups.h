/* Tells which of a loop's busy tasks limit the others, from where those are held up. A stage whose tasks stand at a
 * full or an empty queue has time to spare, however many of them are busy. Tasks that queue for a lock wait for its
 * holder. */
#pragma once

#include "core/stacks/asyncio_tasks.h"

/* After so many tasks were looked at. */
void holdups_age(struct event_loop *loop, size_t looks);
bool holdups_has(const struct event_loop *loop, enum held_by by);
void holdups_add(struct event_loop *loop, struct holdup seen);
/* Adds the holdup, if any, that a task of asyncio stands at. */
void holdups_note_task(struct event_loop *loop, const struct task *task);
bool task_looks_like_heartbeat(const struct python *python, const struct task *task);
bool holdups_is_limit(const struct event_loop *loop, const struct python *python, const struct task *task);
/* For two that are in a call that sleeps. */
bool tasks_sleep_alike(const struct task *one, const struct task *other);
