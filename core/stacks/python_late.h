/* The kernel's sample has no Python stack, so that is read afterwards, and most often finds the thread where it stops:
 * in a sleep or a system call. But the sample's registers hold the interpreter's place in the bytecode. That shows
 * when a reading is of another moment, and what was running instead. */
#pragma once

#include "core/stacks/python_stack.h"
#include "core/stacks/unwind.h"

#define RECENT_STACKS 32
#define RECENT_STOPS 8

struct recent_stack {
    struct python_frame innermost;
    struct instructions instructions;
    call_list calls;
    int64_t seen_ns;
};

/* Of one thread. A zeroed one is empty. */
struct python_past {
    struct recent_stack stacks[RECENT_STACKS]; /* the latest for each innermost function */
    struct python_frame stops[RECENT_STOPS];   /* where it was seen blocked */
    size_t stop_count;
};

/* What the interpreter's native frames had in their registers, innermost first. */
struct python_clues {
    const struct kept_registers *inner[16];
    size_t inner_count;
    const struct kept_registers *evaluator; /* NULL if none was found */
    uint64_t locals[64];                    /* the words of its native frame */
    size_t local_count;
    bool must_be_exact; /* the sample is of an event, which a reading of another moment cannot stand for */
};

void python_past_add(struct python_past *past, const struct python_reader *reader, const struct python_stack *stack,
                     bool is_blocked);
/* Makes the reading that of the clues' moment. Returns false, and leaves it, if they do not tell what ran then. */
bool python_past_correct(struct python_past *past, const struct python_reader *reader, const struct python_clues *clues,
                         struct python_stack *stack);
void python_past_free(struct python_past *past);
