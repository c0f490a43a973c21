/* The functions and the tree of calls of all sampled processes. */
#pragma once

#include "sinks/labels/stacks.h"

/* Two functions that no recording names. */
enum { FUNCTION_OF_KERNEL, FUNCTION_OF_OVERFLOW };

struct cataloged_function {
    char *name, *module, *file; /* the last is NULL if it is not known */
    uint32_t line, flags;
};

struct call_node {
    uint32_t parent; /* an earlier node. The first stands for all */
    uint32_t function;
    uint64_t self_ns;
};

struct cataloged_call {
    uint32_t function, line;
    name_id caller; /* its frame */
};

/* A zeroed one is empty. */
struct catalog {
    ARRAY(struct cataloged_function) functions;
    ARRAY(struct call_node) nodes;
    struct map function_index, node_index;
    /* Of the current process: */
    struct dictionary *dictionary;
    struct stacks stacks;
    ARRAY(uint32_t) functions_by_id;
    ARRAY(struct cataloged_call) stack; /* innermost first */
};

void catalog_begin_process(struct catalog *catalog, struct dictionary *dictionary);
/* Id 0 is the kernel. */
uint32_t catalog_function(struct catalog *catalog, name_id id);
/* Sets `stack`, with the kernel on top if the thread was there. */
void catalog_read_stack(struct catalog *catalog, name_id frame, bool is_in_kernel);
/* Adds `stack` to the tree, and returns its node. */
uint32_t catalog_add_stack(struct catalog *catalog, uint64_t ns);
void catalog_free(struct catalog *catalog);

static inline bool catalog_has_flag(const struct catalog *catalog, uint32_t function, uint32_t flags)
{
    return catalog->functions.items[function].flags & flags;
}
