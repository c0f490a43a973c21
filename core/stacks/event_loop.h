/* An event loop, seen from outside: how much of it a capture may read, and how long a callback has held it. */
#pragma once

#include "core/meanings.h"
#include "core/stacks/python_stack.h"

#define MOST_LOOP_TASKS 8192
#define FEWEST_LOOP_LOOKS 2
#define MOST_HOLDUPS 6

enum held_by { HELD_BY_FULL_QUEUE = 1, HELD_BY_EMPTY_QUEUE = 2, HELD_BY_LOCK = 4, HELD_BY_ANYTHING = 7 };

/* Where tasks were lately seen to wait for others. */
struct holdup {
    enum held_by by;
    const struct function *function; /* their outermost, or that which takes the lock; only compared */
    uint32_t line;                   /* at which it does */
    uint64_t queue;
    uint32_t rounds_left;
    uint32_t outer_left; /* of those, for which the lock counts as one whose holders are held up further on */
};

/* The best task that the searches through a large loop have lately met. */
struct recent_task {
    call_list calls;
    enum awaited awaited;
    int rank;
    uint32_t rounds_left;
};

/* Of one thread. A zeroed one knows nothing. */
struct event_loop {
    uint64_t address;
    object_list tasks; /* before 3.14, weak references to those of all loops */
    bool is_serving, has_outgoing;
    uint32_t served_port; /* of a connection that it accepted, or 0 */
    uint64_t last_task;   /* that was found to wait for work */
    struct holdup holdups[MOST_HOLDUPS];
    struct recent_task recent;
    size_t looks_since_listing;
    size_t looks_in_round; /* a round has as many as there are tasks */
    uint64_t random;
    int64_t credit, credited_ns;
    uint64_t callback; /* tells the one that was last seen running from all others */
    int64_t callback_seen_ns;
    uint32_t mark;
};

/* For each stack as it was read: notes which callback runs. Returns since when that one is known to have run, or
 * INT64_MAX if none does. */
int64_t event_loop_follow(struct event_loop *loop, const struct python_reader *reader,
                          const struct python_stack *stack);
/* Puts LOOP_HOLD_FUNCTION above that callback. */
void event_loop_mark_hold(const struct event_loop *loop, const struct python_reader *reader,
                          struct python_stack *stack);

/* --- For the readers of asyncio and gevent --- */

static inline bool call_is_standard(const struct call *call, enum name_meaning meaning)
{
    return call->function->flags & FUNCTION_IS_SYSTEM && name_means(call->function->name, meaning);
}

/* The index of the innermost frame that runs a round of asyncio's loop, or 0 if none has a call above it. */
size_t event_loop_find_round(const struct python_stack *stack);
uint64_t event_loop_random(struct event_loop *loop, uint64_t limit);
/* Moves a random one of the tasks from `index` on to that place, and returns it. */
uint64_t event_loop_draw_task(struct event_loop *loop, size_t index);
/* Adds to the credit for the time that has passed. Returns how many tasks a capture may look at. */
int64_t event_loop_earn_looks(struct event_loop *loop, int64_t now_ns);
/* Puts a task's calls, which come outermost first, on top of the stack. */
void event_loop_add_calls(struct python_stack *stack, const struct call *calls, size_t count, enum awaited awaited);
