/* Warp tells no debugger of the kernels that it compiles for the CPU. But it calls each through an object of ctypes,
 * which a reading of Python's stack shows beside the kernel, and which the native stack holds during the call. */
#pragma once

#include "core/stacks/python_stack.h"
#include "core/stacks/unwind.h"

/* For each stack as it was read. `kernels` has Python's functions, by those objects. */
void warp_note_kernel(struct map *kernels, const struct python_reader *reader, const struct python_stack *stack);
/* The Python function whose compiled code the sample is in, or NULL. */
const struct function *warp_find_kernel(const struct map *kernels, const struct native_stack *native,
                                        const struct stack_memory *copy);
