/* A sample has a copy of only the top of its stack. The rest is read later, when the thread may have returned and made
 * other calls. Those frames are believed only if they have stood still from well before the sample until after it. */
#pragma once

#include "core/stacks/unwind.h"

struct standing_frame;

/* One thread's. It stays empty until a stack has been deeper than its copy. */
struct stack_history {
    ARRAY(struct standing_frame) frames; /* of the previous sample, outermost first */
    int64_t counted_ns;
};

/* Takes each stack that was sampled at `ns` and has just been unwound, and cuts it where it cannot be believed. */
void deep_stack_judge(struct stack_history *history, struct native_stack *stack, int64_t ns);
