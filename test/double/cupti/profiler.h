/* The fake CUPTI. */
#pragma once

#include "test/double/fake.h"

#ifndef FAKE_MAJOR
#define FAKE_MAJOR 13
#endif

#define CBID_LIMIT 1024

/* library.c */
extern const struct fake_bridge *bridge;

/* Start every function that needs the driver: they attach to it, and return any fault that was asked for. The second
 * also aborts if the calling object has been refused a subscription. */
#define CUPTI_ENTER() CUPTI_RETURN_IF(library_enter(__func__, NULL))
#define CUPTI_CONFIGURE() CUPTI_RETURN_IF(library_enter(__func__, __builtin_return_address(0)))
#define CUPTI_RETURN_IF(expression)         \
    do {                                    \
        CUptiResult failure = (expression); \
        if (failure)                        \
            return failure;                 \
    } while (0)

CUptiResult library_enter(const char *function, const void *caller);
void library_refuse(const void *caller);
void library_note_subscriber(const void *callback);
/* Whether the address lies outside the subscriber. Such a client may do what Kineto does, late as that is. */
bool library_is_guest(const void *address);
void library_fail_fatally(void);
bool library_is_forked(void);
bool library_is_torn_down(void);

/* callbacks.c */
uint32_t callback_count(CUpti_CallbackDomain domain);
void callbacks_call(struct fake_call *call, CUpti_ApiCallbackSite site);
void callbacks_resource(CUpti_CallbackIdResource event, CUcontext context, CUstream stream);
void callbacks_node(CUpti_CallbackIdResource event, uint64_t id, uint64_t original);
void callbacks_fatal_error(CUptiResult result, const char *message);

/* activity.c */
bool activity_is_enabled(CUpti_ActivityKind kind);
bool activity_traces_call(const struct fake_call *call);
bool activity_has_begun(void);
uint8_t activity_flag(CUpti_ActivityAttribute attribute);
uint32_t activity_thread_id(void);
uint64_t activity_timestamp(uint64_t model_time);
uint64_t activity_own_timestamp(uint64_t model_time); /* whatever clock a guest has given */
bool activity_traces_graph(uint32_t graph);
uint64_t activity_length(uint64_t ns); /* in the units of the timestamps */

/* records.c */
#define UNKNOWN_KIND ((CUpti_ActivityKind)200)

struct record {
    uint64_t starts_at, ends_at; /* on the model's clock; 0 unless it is GPU work */
    union {
        CUpti_ActivityKind kind;
        CUpti_ActivityKernel10 kernel;
        CUpti_ActivityMemcpy6 copy;
        CUpti_ActivityMemcpyPtoP4 peer_copy;
        CUpti_ActivityMemset4 set;
        CUpti_ActivityGraphTrace2 graph;
        CUpti_ActivityMemory4 memory;
        CUpti_ActivityDevice5 device;
        CUpti_ActivityContext3 context;
        CUpti_ActivitySynchronization2 sync;
        CUpti_ActivityAPI call;
    };
};

size_t record_size(CUpti_ActivityKind kind);   /* 0 for a kind that the double never writes */
size_t record_stride(CUpti_ActivityKind kind); /* with the tail that FAKE_CUDA_LONG_RECORDS adds */
void record_blank_unfinished(struct record *record, uint64_t now);
void records_work(const struct fake_work *work, size_t count);
void records_memory(const struct fake_allocation *allocation, CUpti_ActivityMemoryOperationType operation,
                    bool is_async, uint32_t correlation);
void records_sync(CUpti_ActivitySynchronizationType type, struct fake_place place, const struct fake_call *call);
void records_call(const struct fake_call *call);
void records_devices(void);
void records_context(CUcontext context);

/* stopwatch.c: the time that the client takes, for FAKE_CUDA_CLIENT_TIMES. */
enum client_part { PART_CALLBACKS, PART_BUFFERS, PART_RECORDS, CLIENT_PARTS };

uint64_t stopwatch_start(enum client_part part);
void stopwatch_stop(enum client_part part, uint64_t start);

/* sampling.c */
void sampling_note_work(const struct fake_work *work, size_t count);

/* buffers.c */
void buffers_add(const struct record *record);
void buffers_count_drop(void);
void buffers_deliver_early(void);
bool buffers_have_callbacks(void);
