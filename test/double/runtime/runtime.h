/* The fake runtime. Like the real one, it opens the driver itself and imports no CUDA symbol. */
#pragma once

#include "test/double/fake.h"
#include "test/double/runtime/compiler_api.h"

#ifndef FAKE_MAJOR
#define FAKE_MAJOR 13
#endif

/* How much of CUDA a call starts. */
enum runtime_need { NEEDS_NOTHING, NEEDS_DRIVER, NEEDS_CONTEXT };

cudaError_t runtime_begin(struct fake_call *call, enum runtime_need need);
cudaError_t runtime_end(struct fake_call *call, cudaError_t result);
cudaError_t runtime_take_error(bool clear);
cudaError_t runtime_select_device(int device);
int runtime_device(void);
void *runtime_driver_symbol(const char *name);

/* A kernel is named by its host stub or by its cudaKernel_t. */
const char *kernel_name(const void *kernel);
cudaError_t kernel_function(const void *kernel, CUfunction *function);

/* Calls the driver. The errors that the double gives have the same numbers in both APIs. */
#define DRIVER(function, ...) \
    ((cudaError_t)((__typeof__(function) *)runtime_driver_symbol(FAKE_STRING(function)))(__VA_ARGS__))

#define RUNTIME_ID(function, version) FAKE_JOIN(function, FAKE_JOIN(_, version))

/* The whole body of an entry point: runs `action` between the ENTER and EXIT callbacks. */
#define RUNTIME_BODY(function, version, need, action, ...)                                                \
    struct fake_call call = {.domain = CUPTI_CB_DOMAIN_RUNTIME_API,                                       \
                             .cbid = FAKE_JOIN(CUPTI_RUNTIME_TRACE_CBID_, RUNTIME_ID(function, version)), \
                             .name = FAKE_STRING(function),                                               \
                             __VA_ARGS__};                                                                \
    cudaError_t result = runtime_begin(&call, need);                                                      \
    return runtime_end(&call, result ? result : (action))

#define RUNTIME_WITH_PARAMS(function, version, need, kernel, action, ...)     \
    FAKE_JOIN(RUNTIME_ID(function, version), _params) params = {__VA_ARGS__}; \
    RUNTIME_BODY(function, version, need, action, .params = &params, .params_size = sizeof params, .symbol = (kernel))

#define RUNTIME_CALL(function, version, action, ...) \
    RUNTIME_WITH_PARAMS(function, version, NEEDS_CONTEXT, NULL, action, __VA_ARGS__)

/* A call that creates no context. */
#define RUNTIME_QUERY(function, version, need, action, ...) \
    RUNTIME_WITH_PARAMS(function, version, need, NULL, action, __VA_ARGS__)

#define STORE(target, value) (*(target) = (value), cudaSuccess)
