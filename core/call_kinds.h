/* What a CUDA function does, told by its name, so that a recorded call and an imported one count alike. */
#pragma once

#include "core/records.h"

/* `name` is plain, such as "cudaMemcpyAsync": no "_v2" or "_ptsz". */
enum call_kind call_kind_of(const char *name);
/* As cuLaunchHostFunc is, and a kernel such as cutlass_gemm is not. */
bool call_is_of_gpu_api(const char *name);

enum call_trait {
    CALL_QUEUES_WORK = 1, /* GPU records may name it */
    CALL_MUST_WORK = 2,   /* it is a loss if none does */
    CALL_CHANGES_MEMORY = 4,
    CALL_WAITS = 8,
    CALL_ORDERS_WORK = 16,
};

static inline bool call_kind_has(enum call_kind kind, unsigned traits)
{
    static const uint8_t table[CALL_KINDS] = {
        [CALL_LAUNCH] = CALL_QUEUES_WORK | CALL_MUST_WORK,
        [CALL_GRAPH_LAUNCH] = CALL_QUEUES_WORK | CALL_MUST_WORK,
        [CALL_COPY] = CALL_QUEUES_WORK,
        [CALL_MEMSET] = CALL_QUEUES_WORK,
        [CALL_ALLOCATE] = CALL_CHANGES_MEMORY,
        [CALL_FREE] = CALL_CHANGES_MEMORY,
        [CALL_SYNC] = CALL_WAITS,
        [CALL_EVENT_RECORD] = CALL_ORDERS_WORK,
        [CALL_STREAM_WAIT] = CALL_ORDERS_WORK,
    };
    return kind < CALL_KINDS && table[kind] & traits;
}

/* Whether a call's result is an error. A query's "not ready" is an answer, in the runtime, the driver and HIP alike. */
static inline bool call_has_failed(int32_t result)
{
    const int32_t not_ready = 600;
    return result && result != not_ready;
}
