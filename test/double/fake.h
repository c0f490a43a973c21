/* What the three fake libraries share. The driver owns the model of the GPU; the runtime and CUPTI reach it through
 * a private table, as the real ones do through cuGetExportTable. */
#pragma once

#include <cupti.h>
#include <stdbool.h>
#include <stdint.h>

#include "test/double/timing.h"

#define FAKE_DEVICE_NAME "zprof test double (not a real GPU)"
#define FAKE_DEVICE_BYTES (16ULL << 30)
#define FAKE_MAX_DEVICES 8
#define FAKE_MULTIPROCESSORS 16
#define FAKE_COMPUTE_MAJOR 9
#define FAKE_LEGACY_STREAM_ID 7
#define FAKE_UNKNOWN_CBID 2000
#define FAKE_POISON 0xa5

/* The FAKE_CUDA_* variables, which README.md describes. */
struct fake_settings {
    int64_t devices, omit_first_enter, distinct_ids, first_correlation, launch_cbid, unknown_cbids;
    int64_t throttle, nvml_error, energy_step_ms, sampled_metrics, sample_skew_ns, sample_buffer, bad_samples;
    int64_t spin, stale_clock, late_injection;
    int64_t rival, fatal, cupti_version, ids_need_api_activity;
    int64_t buffer_records, shuffle, early_records, unknown_kinds, long_records, invalid_record, reused_names;
    int64_t zero_times, reversed_times, null_names, drop, lose, skew_ns;
    const char *chip, *nvml_lacks, *fail, *stats, *client_times;
};

const struct fake_settings *fake_settings(void);

/* Says which rule the client broke, and aborts. */
_Noreturn void fake_abort(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Zeroed memory; never NULL. */
void *fake_allocate(size_t bytes);

/* The model runs on CLOCK_MONOTONIC; only CUPTI's records use CLOCK_REALTIME. */
uint64_t fake_now(void);
void fake_wait_until(uint64_t time);
/* As the driver waits: asleep, or with FAKE_CUDA_SPIN polling the clock. */
void fake_wait_for_gpu(uint64_t time);

/* What a thread is inside, which decides the CUDA calls that it may make. */
enum fake_scope { SCOPE_PROGRAM, SCOPE_INJECTION, SCOPE_API_CALLBACK, SCOPE_RESOURCE_CALLBACK, SCOPE_BUFFER_CALLBACK };

enum fake_counter {
    COUNT_INJECTIONS,
    COUNT_KERNELS,
    COUNT_COPIES,
    COUNT_MEMSETS,
    COUNT_CONTEXT_SYNCS,
    COUNT_STREAM_SYNCS,
    COUNT_EVENT_SYNCS,
    COUNT_RUINED_CAPTURES,
    COUNT_FLUSHES,
    COUNT_FORCED_FLUSHES,
    COUNT_PROFILER_STARTS,
    COUNT_PROFILER_STOPS,
    COUNTER_COUNT
};

/* A runtime or driver call in progress. */
struct fake_call {
    CUpti_CallbackDomain domain;
    uint32_t cbid;
    const char *name;
    const void *params;
    size_t params_size;
    const char *symbol;
    bool starts_cuda;
    /* The driver fills in the rest. */
    struct fake_call *outer;
    uint32_t correlation;
    uint64_t start;
    uint64_t tool_data;
    int result;
};

struct fake_place {
    uint32_t device, context, stream;
};

enum fake_work_kind { WORK_KERNEL, WORK_COPY, WORK_MEMSET };

/* One operation on a stream. */
struct fake_work {
    enum fake_work_kind kind;
    struct fake_kernel_timing timing;
    uint64_t start, end;
    struct fake_place place;
    uint32_t correlation, runtime_correlation;
    uint32_t graph, node;
    /* Kernels. */
    const char *name;
    uint32_t grid[3], block[3], shared_bytes;
    /* Copies and memsets. */
    uint64_t bytes;
    uint32_t value;
    bool is_async;
    CUpti_ActivityMemoryKind source_kind, target_kind;
    struct fake_place source, target;
};

struct fake_allocation {
    struct fake_allocation *next;
    void *address;
    size_t bytes;
    CUpti_ActivityMemoryKind kind;
    struct fake_place place;
};

/* What the driver tells CUPTI. It holds no lock while it does. */
struct fake_tool {
    void (*call)(struct fake_call *, CUpti_ApiCallbackSite);
    void (*resource)(CUpti_CallbackIdResource, CUcontext, CUstream);
    void (*work)(const struct fake_work *, size_t count);
    void (*memory)(const struct fake_allocation *, CUpti_ActivityMemoryOperationType, bool is_async, uint32_t id);
    void (*sync)(CUpti_ActivitySynchronizationType, struct fake_place, const struct fake_call *);
    void (*node)(CUpti_CallbackIdResource, uint64_t id, uint64_t original);
};

struct fake_bridge {
    CUresult (*call_begin)(struct fake_call *);
    void (*call_end)(struct fake_call *, int result);
    void (*attach)(const struct fake_tool *);
    enum fake_scope (*scope)(void);
    enum fake_scope (*swap_scope)(enum fake_scope);
    void (*count)(enum fake_counter);
    bool (*has_started)(void);
    CUcontext (*live_context)(void); /* the thread's context, unless it has been destroyed */
    CUresult (*context_place)(CUcontext, struct fake_place *);
    CUresult (*stream_place)(CUcontext, CUstream, struct fake_place *);
};

#define FAKE_BRIDGE_SYMBOL "fake_cuda_bridge"

/* These expand their arguments first, so they see the _v2 and _ptsz names that CUDA's headers substitute. */
#define FAKE_QUOTE(name) #name
#define FAKE_STRING(name) FAKE_QUOTE(name)
#define FAKE_PASTE(left, right) left##right
#define FAKE_JOIN(left, right) FAKE_PASTE(left, right)
