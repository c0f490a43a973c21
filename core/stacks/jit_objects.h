/* The object files that LLVM's compilers inside a process, such as Numba's, list for debuggers. Each becomes a module,
 * and so is unwound and named as a library is. */
#pragma once

#include "core/stacks/mappings.h"

/* The sampling thread's. Zeroed, it is empty. */
struct jit_objects {
    ARRAY(uint64_t) descriptors; /* of the lists */
    int64_t searched_ns;
    struct map seen;
    struct mappings code;
    struct hotspot *hotspot; /* Java lists its code in a way of its own */
    bool has_met_java;
};

/* Lets the mappings find the code of the objects that are new, and Java's. Returns whether there are any. */
bool jit_objects_update(struct jit_objects *objects, struct mappings *mappings, int64_t now_ns);
void jit_objects_free(struct jit_objects *objects);

/* A compiler copies a function into the objects of its callers. This gives the symbol of the earliest accepted function
 * whose object has such a copy, or NULL. The caller frees it. */
char *jit_objects_find_caller(pid_t pid, uint64_t descriptor, const char *symbol, bool (*accepts)(const char *symbol));
