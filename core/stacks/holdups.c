#include "core/stacks/holdups.h"

/* A stage of one task is held up for only part of the time. */
#define ROUNDS_REMEMBERED 8
#define ROUNDS_AS_OUTER 3 /* fewer, since a burst at an inner lock does not make it the limit */

void holdups_age(struct event_loop *loop, size_t looks)
{
    loop->looks_in_round += looks;
    if (loop->looks_in_round < loop->tasks.count)
        return;
    loop->looks_in_round = 0;
    loop->recent.rounds_left -= loop->recent.rounds_left > 0;
    for (struct holdup *holdup = loop->holdups; holdup < loop->holdups + MOST_HOLDUPS; holdup++) {
        holdup->outer_left -= holdup->outer_left > 0;
        if (!holdup->rounds_left || !--holdup->rounds_left)
            *holdup = (struct holdup){0};
    }
}

bool holdups_has(const struct event_loop *loop, enum held_by by)
{
    for (size_t index = 0; index < MOST_HOLDUPS; index++) {
        if (loop->holdups[index].by & by)
            return true;
    }
    return false;
}

static struct holdup holdup_of(const struct task *task)
{
    const struct call *call = &task->calls[task->count - 1];
    if (!task->is_own || task->awaited != AWAITED_TASK || !name_means(call->function->module, MEANS_TASK_MODULE))
        return (struct holdup){0};
    if (call_is_standard(call, MEANS_QUEUE_PUT))
        return (struct holdup){HELD_BY_FULL_QUEUE, task->calls->function, .queue = task->argument};
    if (call_is_standard(call, MEANS_QUEUE_GET))
        return (struct holdup){HELD_BY_EMPTY_QUEUE, task->calls->function, .queue = task->argument};
    if (!call_is_standard(call, MEANS_ACQUIRE))
        return (struct holdup){0};
    while (call > task->calls && call->function->flags & FUNCTION_IS_SYSTEM)
        call--;
    return (struct holdup){HELD_BY_LOCK, call->function, .line = call->line};
}

/* The lock's holder is further on in the function that takes it. */
static bool is_past(const struct task *task, const struct holdup *lock)
{
    for (size_t index = 0; index < task->count; index++) {
        if (task->calls[index].function == lock->function && task->calls[index].line > lock->line)
            return true;
    }
    return false;
}

static bool is_same(const struct holdup *one, const struct holdup *other)
{
    return one->by == other->by && one->function == other->function && one->line == other->line;
}

void holdups_add(struct event_loop *loop, struct holdup seen)
{
    struct holdup *same = NULL, *oldest = loop->holdups;
    for (struct holdup *holdup = loop->holdups; holdup < loop->holdups + MOST_HOLDUPS; holdup++) {
        if (is_same(holdup, &seen))
            same = holdup;
        oldest = holdup->rounds_left < oldest->rounds_left ? holdup : oldest;
    }
    seen.rounds_left = ROUNDS_REMEMBERED;
    seen.outer_left = same ? same->outer_left : 0;
    *(same ?: oldest) = seen;
}

void holdups_note_task(struct event_loop *loop, const struct task *task)
{
    struct holdup seen = holdup_of(task);
    if (!seen.by)
        return;
    for (struct holdup *holdup = loop->holdups; holdup < loop->holdups + MOST_HOLDUPS; holdup++) {
        if (!is_same(holdup, &seen) && holdup->by == HELD_BY_LOCK && is_past(task, holdup))
            holdup->outer_left = ROUNDS_AS_OUTER;
    }
    holdups_add(loop, seen);
}

/* A heartbeat sleeps in its own body. So may a worker, but that has a queue. */
bool task_looks_like_heartbeat(const struct python *python, const struct task *task)
{
    return task->awaited == AWAITED_TIMER && task->count == 2 && !task->is_handler &&
           !asyncio_has_queue(python, task, 0);
}

bool holdups_is_limit(const struct event_loop *loop, const struct python *python, const struct task *task)
{
    bool is_limit = false;
    for (const struct holdup *holdup = loop->holdups; holdup < loop->holdups + MOST_HOLDUPS; holdup++) {
        if (holdup->by == HELD_BY_LOCK)
            is_limit |= !holdup->outer_left && is_past(task, holdup);
        else if (holdup->by && holdup->function == task->calls->function)
            return false;
        else if (holdup->by) /* a full queue has a busy reader, but nobody need be about to fill an empty one */
            is_limit = is_limit || holdup->by == HELD_BY_FULL_QUEUE || asyncio_has_queue(python, task, holdup->queue);
    }
    return is_limit && !task_looks_like_heartbeat(python, task);
}

bool tasks_sleep_alike(const struct task *one, const struct task *other)
{
    return one->calls[0].function == other->calls[0].function &&
           one->calls[one->count - 2].function == other->calls[other->count - 2].function;
}
