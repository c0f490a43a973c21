/* A Go program's goroutines, seen from outside. One that waits holds no thread, so a thread that waits in the scheduler
 * does not show what for. */
#pragma once

#include "core/stacks/unwind.h"

/* Of one process. A zeroed one knows nothing. */
struct goroutines {
    uint64_t list; /* where runtime.allgs lies */
    uint32_t searches;
    size_t timer_at;         /* the word of a goroutine that points to its timer */
    size_t queue_place_at;   /* and to its place in a channel's queue */
    struct map reports_back; /* whether a goroutine does, by its outer functions */
    int64_t timer_set_ns;    /* when the sleeper that was found last began to sleep; 0 if that is not known */
    int64_t timer_due_ns;
    int64_t paid_ns; /* when the looks so far will have been paid for */
};

/* For a thread with this stack, which is blocked for at most `limit_ns`. If it waits in Go's poller for the end of a
 * sleep that may hold the program up, makes the stack that of the goroutine that sleeps. Otherwise the stack may
 * be left as any goroutine's. */
bool goroutines_find_sleeper(struct goroutines *goroutines, struct mappings *mappings, struct remote *remote,
                             int64_t limit_ns, struct native_stack *stack);
/* Whether the stack is that of the thread which preempts goroutines, and never runs one. */
bool goroutines_is_monitor(const struct native_stack *stack);
/* For a sample on a CPU: the address of its goroutine, or 0 if nothing can wait for that one's end. A sample of other
 * code gives `earlier`. */
uint64_t goroutines_find_awaited(struct goroutines *goroutines, const struct native_stack *stack,
                                 const struct registers *registers, uint64_t earlier);
/* For the address of a goroutine, or 0. */
bool goroutines_has_ended(struct mappings *mappings, pid_t tid, uint64_t goroutine);
