/* The words in which the tables say what a function's arguments mean. `p` is the arguments, and `call` the result. */
#pragma once

#include "preload/cuda/api.h"

/* The runtime's and the driver's generated structures need their own headers first. */
#include <cupti.h>

#define NOTHING (void)0
#define BYTES(count) (call->record.flags |= CALL_HAS_BYTES, call->record.bytes = (count))
#define ON(handle) (call->record.flags |= CALL_HAS_STREAM, call->record.stream = (uintptr_t)(handle))
#define EVENT(handle) (call->record.flags |= CALL_HAS_EVENT, call->record.event = (uintptr_t)(handle))
#define EXTERNAL_IF(condition) (call->event_is_external = (condition))
#define COPY(count, way) (BYTES(count), call->record.direction = MIN((unsigned)(way), COPY_UNKNOWN))
#define PEER_COPY(count) (BYTES(count), call->record.direction = COPY_PTOP)
#define TRIPLE(field, x, y, z) (call->record.field[0] = (x), call->record.field[1] = (y), call->record.field[2] = (z))
/* Programs pass null pointers too, and must get CUDA's error for it. */
#define IF_GIVEN(pointer, ...) ((pointer) ? (void)(__VA_ARGS__) : NOTHING)

#define DEFINE_READER(name, type, ...)                                    \
    static inline void name(const void *arguments, struct api_call *call) \
    {                                                                     \
        const type *p = arguments;                                        \
        (void)p, (void)call, (void)(__VA_ARGS__);                         \
    }

static inline uint64_t sum_of_sizes(const size_t *sizes, size_t count)
{
    uint64_t sum = 0;
    for (size_t index = 0; sizes && index < count; index++)
        sum += sizes[index];
    return sum;
}
