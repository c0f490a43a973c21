/* The fake driver's model. Handles are never freed, so that use of a destroyed one is an error and not a crash. */
#pragma once

#include "test/double/fake.h"

#include <pthread.h>

struct CUctx_st {
    struct CUctx_st *next;
    struct fake_place place;
    bool is_live;
    int retains;
    uint32_t next_stream_id;
    CUstream streams, legacy_stream;
};

struct CUstream_st {
    struct CUstream_st *next;
    CUcontext context;
    struct fake_place place;
    bool is_blocking; /* waits for the legacy stream, and is waited for by it */
    pid_t owner;      /* of a per-thread stream */
    uint64_t busy_until;
    CUgraph capture;
};

struct CUevent_st {
    uint64_t time;
    struct fake_place place;
    CUgraph capture;
};

struct CUgraph_st {
    struct fake_work *nodes;
    size_t count;
    bool is_capturing, is_ruined;
};

struct CUgraphExec_st {
    struct fake_work *nodes;
    size_t count;
};

struct CUfunc_st {
    const char *name;
};

/* calls.c */
CUresult call_begin(struct fake_call *call);
void call_end(struct fake_call *call, int result);
const struct fake_call *call_current(void);
const struct fake_tool *tool_attached(void);
void counter_add(enum fake_counter counter);

/* contexts.c. Functions that end in _locked need model_lock, which guards every structure above. */
extern pthread_mutex_t model_lock;
CUresult device_check(CUdevice device);
CUresult context_create(CUcontext *context, CUdevice device);
CUresult context_destroy(CUcontext context);
CUresult context_retain_primary(CUcontext *context, CUdevice device);
CUresult context_release_primary(CUdevice device);
CUresult context_reset_primary(CUdevice device);
bool context_primary_is_live(CUdevice device);
CUresult context_set_current(CUcontext context);
CUcontext context_current(void);
CUcontext context_live(void);
CUresult context_place(CUcontext context, struct fake_place *place);
CUresult stream_create(CUstream *stream, unsigned flags);
CUresult stream_destroy(CUstream stream);
CUresult stream_find_locked(CUstream handle, CUstream *stream);
CUresult stream_context(CUstream handle, CUcontext *context);
CUresult stream_place(CUcontext context, CUstream handle, struct fake_place *place);

/* gpu.c */
CUresult gpu_submit(CUstream handle, struct fake_work *work, size_t count);
CUresult gpu_launch(CUfunction function, const CUlaunchConfig *config, void **arguments);
CUresult context_wait(CUcontext context);
CUresult context_synchronize(CUcontext context);
CUresult stream_synchronize(CUstream handle);
CUresult stream_query(CUstream handle);
CUresult stream_wait_event(CUstream handle, CUevent event);
CUresult event_record(CUevent event, CUstream handle);
CUresult event_synchronize(CUevent event);
CUresult event_query(CUevent event);
CUresult event_elapsed(float *milliseconds, CUevent start, CUevent end);
CUresult capture_begin(CUstream handle);
CUresult capture_end(CUstream handle, CUgraph *graph);
CUresult capture_status(CUstream handle, CUstreamCaptureStatus *status);
CUresult graph_instantiate(CUgraphExec *executable, CUgraph graph);
CUresult graph_launch(CUgraphExec executable, CUstream handle);

/* memory.c. A NULL stream means a synchronous allocation. */
CUresult memory_allocate(void *address_out, size_t bytes, CUpti_ActivityMemoryKind kind, CUstream stream);
CUresult memory_free(void *address, CUstream stream);
void memory_forget_context_locked(uint32_t context_id);
CUresult memory_info(size_t *free_bytes, size_t *total_bytes);
CUresult memory_copy(const void *target, const void *source, size_t bytes, CUstream stream, bool is_async);
CUresult memory_set(const void *target, unsigned value, size_t bytes, CUstream stream, bool is_async);

/* The whole body of an entry point: runs `action` between the ENTER and EXIT callbacks. */
#define DRIVER_BODY(function, action, ...)                                          \
    struct fake_call call = {.domain = CUPTI_CB_DOMAIN_DRIVER_API,                  \
                             .cbid = FAKE_JOIN(CUPTI_DRIVER_TRACE_CBID_, function), \
                             .name = __func__,                                      \
                             __VA_ARGS__};                                          \
    CUresult result = call_begin(&call);                                            \
    if (result == CUDA_SUCCESS)                                                     \
        result = (action);                                                          \
    call_end(&call, result);                                                        \
    return result

#define DRIVER_LAUNCH(function, kernel_name, action, ...) \
    FAKE_JOIN(function, _params) params = {__VA_ARGS__};  \
    DRIVER_BODY(function, action, .params = &params, .params_size = sizeof params, .symbol = (kernel_name))

#define DRIVER_CALL(function, action, ...) DRIVER_LAUNCH(function, NULL, action, __VA_ARGS__)
