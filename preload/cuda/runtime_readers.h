/* Turns the runtime's table into a function for each row, which reads its arguments. */
#pragma once

#include "preload/cuda/arguments.h"
#include "preload/cuda/signatures.h"

#define AREA (p->width * p->height)
#define VOLUME(extent) ((extent).width * (extent).height * (extent).depth)
/* With an array on either side, a width counts elements, whose size only the array knows. */
#define UNLESS_IN_ELEMENTS(copy) (call->record.flags &= (copy)->srcArray || (copy)->dstArray ? ~CALL_HAS_BYTES : ~0)
#define KERNEL(launch, stub, shared_bytes)                                        \
    (call->function = (stub), BYTES(shared_bytes), ON((launch)->stream),          \
     TRIPLE(grid, (launch)->gridDim.x, (launch)->gridDim.y, (launch)->gridDim.z), \
     TRIPLE(block, (launch)->blockDim.x, (launch)->blockDim.y, (launch)->blockDim.z))

#define DECLARE_BARE(function, version, per_thread, kind, role, types, ...) \
    typedef struct {                                                        \
        EACH(AS_FIELD, types)                                               \
    } function##_BARE_params;
RUNTIME_TABLE(DECLARE_BARE)

#define READER(function, version, per_thread, kind, role, types, ...) \
    DEFINE_READER(read_##function, function##_##version##_params, __VA_ARGS__)
RUNTIME_TABLE(READER)

#define RUNTIME_API(function, call_kind, call_role)                                                              \
    {                                                                                                            \
        .name = #function, .kind = CALL_##call_kind, .role = ROLE_##call_role, .read_arguments = read_##function \
    }
