/* The names that a compiler inside a process gives to its code, in /tmp/perf-PID.map. */
#pragma once

#include "core/stacks/functions.h"

#include <sys/types.h>

struct generated_function {
    uint64_t start, size;
    size_t order;
    char *name;
};

struct generated_code {
    pid_t pid;
    off_t bytes_read;
    int64_t read_ns;
    ARRAY(struct generated_function) functions; /* by start */
    struct function_table named;                /* those that samples have met */
};

/* NULL if the file does not say. */
const char *generated_name_at(struct generated_code *code, uint64_t address);
void generated_free(struct generated_code *code);
