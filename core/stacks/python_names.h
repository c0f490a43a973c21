/* Names the code objects of a running CPython. One may be freed at any moment, and its memory may then hold another, or
 * the program's data. So a name is believed only if it was read between two signs of its code object's life. */
#pragma once

#include "core/python.h"
#include "core/stacks/functions.h"

struct python_names {
    struct map codes; /* by address */
    struct map lines; /* by code object and instruction */
    uint64_t code_type;
};

/* How much speaks for the frame's code object being the one that was last at its address. */
enum code_doubt {
    CODE_IS_UNMOVED, /* the frame and its callers are as in the thread's previous stack */
    CODE_HAS_MOVED,
    CODE_IS_INNERMOST,
};

/* `python` reads through a remote that has begun a capture. A frame that cannot be trusted gets a function "(unknown)",
 * and the result is then false. */
bool python_names_describe(struct python_names *names, const struct python *python, struct function_table *functions,
                           const struct python_frame *frame, enum code_doubt doubt, int64_t now_ns, struct call *call);
void python_names_free(struct python_names *names);
