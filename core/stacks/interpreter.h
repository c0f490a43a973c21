/* The CPython in a sampled process, and its threads' stacks with names and lines. */
#pragma once

#include "core/stacks/event_loop.h"
#include "core/stacks/python_late.h"

struct interpreter {
    struct module *module;  /* NULL unless its stacks can be read */
    unsigned unknown_minor; /* nonzero if it is there, but of a version that is not known */
    struct python python;
    uint64_t runtime_size;
    uint64_t evaluator, evaluator_size; /* in the module */
    uint32_t mapping_changes;           /* when it was last looked for */
    int64_t next_listing_ns;
    struct map threads;   /* the address of each one's state, by tid */
    struct map histories; /* of pointers, by tid */
    struct map kernels;   /* Warp's */
    struct python_names names;
    struct python_objects objects;
};

/* A thread's previous stack, outermost first. */
typedef ARRAY(struct python_frame) python_frames;

/* Looks for it, if the mappings have changed and it has not been found. */
void interpreter_find(struct interpreter *interpreter, struct mappings *mappings, struct remote *remote);
/* The remote has begun a capture of the thread. `is_expected` says that the native stack passes through the
 * interpreter.
 */
void interpreter_read_stack(struct interpreter *interpreter, struct function_table *functions, pid_t tid,
                            bool is_expected, python_frames *previous, struct python_stack *stack);
/* In its place, for frames that the host has listed itself. */
void interpreter_name_frames(struct interpreter *interpreter, struct function_table *functions,
                             struct python_stack *stack);
/* One of these two follows a reading. Both mark a callback that holds an event loop. The first is for a thread that is
 * blocked, and adds the coroutine that its loop waits for. */
void interpreter_complete_wait(struct interpreter *interpreter, struct function_table *functions, pid_t tid,
                               struct python_stack *stack);
/* Makes the stack that of `ns`, when `native` was sampled. False if that cannot be told. `copy` is NULL, and `native`
 * empty, for a thread that was polled while it ran. */
bool interpreter_correct_work(struct interpreter *interpreter, struct function_table *functions, pid_t tid,
                              const struct native_stack *native, const struct stack_memory *copy, int64_t ns,
                              bool must_be_exact, struct python_stack *stack);
/* Whether a futex at this address is the GIL's: no other lock that threads block on lies within the runtime. */
static inline bool interpreter_has_futex(const struct interpreter *interpreter, uint64_t address)
{
    return interpreter->module && address - interpreter->python.runtime < interpreter->runtime_size;
}

void interpreter_free(struct interpreter *interpreter);
