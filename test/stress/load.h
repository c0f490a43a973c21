/* What the load program and the driver that checks it agree on. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#define LOAD_THREADS 3
#define PROGRESS_FILE "progress"

/* In a shared file. A thread adds to its counts after each call has returned. */
struct progress {
    struct {
        _Alignas(64) volatile uint64_t begins;
        volatile uint64_t ends;
        volatile uint64_t begins_at_exit;
    } threads[LOAD_THREADS];
};

/* The name of a thread's zone number `index`. New names keep coming, so that kills hit the dictionary too. */
static inline void load_name(char name[32], uint64_t index)
{
    snprintf(name, 32, "%u of %u", (unsigned)(index % 7), (unsigned)(index / 500));
}
