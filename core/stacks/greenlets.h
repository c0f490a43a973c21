/* gevent's hub, seen from outside: which greenlet it waits for. */
#pragma once

#include "core/stacks/event_loop.h"

/* For a thread that is blocked. If that is in the hub, adds the calls of one of the program's greenlets that waits for
 * a timer or a descriptor. */
void greenlets_add_waiter(struct event_loop *loop, const struct python_reader *reader, struct python_stack *stack);
