/* What zprof knows about CUDA's functions. The hooks and CUPTI's callbacks share it, so both record the same. */
#pragma once

#include "core/records.h"

/* The calls that zprof acts on, besides recording them. */
enum api_role {
    ROLE_NONE,
    ROLE_BEGIN_CAPTURE,
    ROLE_END_CAPTURE,
    ROLE_RECORD_EVENT,
    ROLE_WAIT_FOR_EVENT,
    ROLE_DESTROY_STREAM,
    ROLE_DESTROY_CONTEXT,
    ROLE_START_PROFILER,
    ROLE_STOP_PROFILER,
};

/* One call in progress. */
struct api_call {
    struct cuda_call record;
    uint8_t role;
    bool began_capture;
    bool event_is_external; /* recording it during a capture does not make it part of that */
    const void *function;   /* the kernel's host stub or handle */
};

struct api {
    const char *name; /* as a trace shows it */
    uint8_t kind;     /* enum call_kind */
    uint8_t role;
    bool is_driver;
    /* Takes the arguments as CUPTI lays them out: a structure with one field for each. May be NULL. */
    void (*read_arguments)(const void *arguments, struct api_call *call);
    name_id id; /* of the name, once it has been recorded */
};

/* A function in one of its two forms. */
struct api_form {
    struct api *api;
    bool is_per_thread; /* stream 0 is the thread's own */
};

#include "preload/cuda/runtime_table.h"

#define RUNTIME_INDEX(function, ...) API_##function,
enum runtime_api { RUNTIME_TABLE(RUNTIME_INDEX) RUNTIME_API_COUNT };

extern HIDDEN struct api runtime_apis[RUNTIME_API_COUNT];

/* The function that CUPTI calls `callback_name`, such as "cudaMemcpy_ptds_v7000". `api` is NULL for one that is not
 * worth recording. Each call may allocate, for good. */
struct api_form api_of_callback(const char *callback_name, bool is_driver);
/* NULL unless the driver's `symbol`, with its "_v2" but no "_ptsz", has arguments or a role that matter. */
const struct api *driver_api_find(const char *symbol);

#define STREAM_PER_THREAD 2 /* cudaStreamPerThread */

/* `arguments` may be NULL. */
HOT_INLINE void api_describe(const struct api *api, bool is_per_thread, const void *arguments, struct api_call *call)
{
    *call = (struct api_call){
        .record = {.kind = api->kind, .flags = api->is_driver ? CALL_IS_DRIVER : 0, .direction = COPY_UNKNOWN},
        .role = api->role,
    };
    if (arguments && api->read_arguments)
        api->read_arguments(arguments, call);
    if (is_per_thread && !call->record.stream)
        call->record.stream = STREAM_PER_THREAD;
}
