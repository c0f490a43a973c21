/* Names for the code that a compiler inside a process has made. */
#pragma once

#include "core/python.h"
#include "core/stacks/hotspot.h"
#include "core/stacks/unwind.h"

/* As a runtime lists it for perf. */
struct generated_function {
    uint64_t start, size;
    size_t order;
    char *name;
};

struct generated_code {
    pid_t pid;
    off_t bytes_read; /* of /tmp/perf-PID.map */
    int64_t read_ns, next_search_ns;
    struct map libraries; /* that were searched for a compiler, by inode */
    struct map by_symbol; /* the functions of LLVM's compilers */
    struct hotspot *hotspot;
    struct python python; /* of a process with those */
    bool has_sought_python;
    ARRAY(struct generated_function) functions; /* by start */
    struct function_table named;                /* those that samples have met */
    bool is_node;
    uint64_t poor_samples;
};

/* `kernel` is the Python function from which the code was compiled, if the sample shows that. */
const struct function *generated_function_at(struct generated_code *code, const struct native_frame *frame,
                                             const struct function *kernel);
/* Completes what the symbols of generated code say of a function. The texts last as long as `code`. */
void generated_describe(struct generated_code *code, const struct module *module, const char *symbol,
                        struct function *function);
/* For each sample that was in generated code. True once, when enough have lacked a name that a flag of Node.js would
 * give. */
bool generated_needs_advice(struct generated_code *code, const struct function *innermost);
void generated_free(struct generated_code *code);
