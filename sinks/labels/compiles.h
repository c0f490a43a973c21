/* Which run-time compiler a sample is in, which of the user's lines called it, and whether that call has compiled
 * before. */
#pragma once

#include "sinks/labels/stacks.h"

#define COMPILERS (MEANS_NVRTC_COMPILER - MEANS_TORCH_COMPILER + 1)

struct compile_label {
    bool is_compiling;
    bool is_repeat;             /* the same stack led to an earlier compilation */
    bool begins, begins_repeat; /* it is a compilation's first sample; its first that is a repeat */
    uint8_t compiler;
    name_id site; /* the frame of the user's that called the compiler, or the nearest thing; 0 if there is none */
};

/* For one dictionary. A zeroed one is empty. */
struct compiles {
    struct map functions; /* what each means */
    struct map threads;   /* the compilation that each is in, or was in last */
    struct map callers;   /* when each stack's first compilation began, by its hash */
};

/* Takes each thread's samples in order, also those that are not of compiling. `ns` is when it was taken. */
struct compile_label compiles_follow(struct compiles *compiles, struct stacks *stacks, struct dictionary *dictionary,
                                     const struct sample *sample, int64_t ns);
const char *compiler_name(unsigned compiler);
void compiles_free(struct compiles *compiles);
