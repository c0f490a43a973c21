/* With ZPROF_MEMORY=heap, a host notes here a sample of its allocations, and when those are freed. The sampler reads it
 * from outside. Nobody waits: old places are written over. */
#pragma once

#include "core/python.h"
#include "core/sample_ring.h"

#define HEAP_LOG_NAME "zprof-heap" /* under which its address is shown */
#define HEAP_EVENTS 32768
#define HEAP_STACKS 256
#define HEAP_PYTHON_FRAMES 128

struct heap_event {
    uint64_t number; /* counted from 1; written last */
    uint64_t address;
    uint64_t bytes; /* that the sample stands for; 0 if the block is freed */
    uint64_t stack; /* its number */
};

struct heap_stack {
    struct sample_slot native;
    uint64_t python_count;
    struct python_frame python[HEAP_PYTHON_FRAMES];
};

struct heap_counts {
    uint64_t events, stacks; /* begun, ever */
    uint64_t dropped;        /* samples for which the host's table had no room */
};

struct heap_log {
    struct heap_counts counts;
    _Alignas(64) struct heap_event events[HEAP_EVENTS];
    struct heap_stack stacks[HEAP_STACKS];
};
