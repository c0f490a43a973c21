/* The driver's entry points that do not depend on the default stream. */
#include "test/double/driver/driver.h"

#include <stdio.h>
#include <string.h>

#define STORE(target, value) (*(target) = (value), CUDA_SUCCESS)

CUresult cuInit(unsigned flags)
{
    cuInit_params params = {flags};
    DRIVER_BODY(cuInit, CUDA_SUCCESS, .params = &params, .params_size = sizeof params, .starts_cuda = true);
}

CUresult cuDriverGetVersion(int *version)
{
    DRIVER_CALL(cuDriverGetVersion, STORE(version, CUDA_VERSION), version);
}

CUresult cuDeviceGetCount(int *count)
{
    DRIVER_CALL(cuDeviceGetCount, STORE(count, fake_settings()->devices), count);
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    DRIVER_CALL(cuDeviceGet, device_check(ordinal) ?: STORE(device, ordinal), device, ordinal);
}

static CUresult write_name(char *name, int size)
{
    snprintf(name, size, "%s", FAKE_DEVICE_NAME);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device)
{
    DRIVER_CALL(cuDeviceGetName, device_check(device) ?: write_name(name, size), name, size, device);
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device)
{
    DRIVER_CALL(cuDeviceGetUuid, device_check(device) ?: STORE(uuid, (CUuuid){{device + 1}}), uuid, device);
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device)
{
    DRIVER_CALL(cuDeviceTotalMem, device_check(device) ?: STORE(bytes, FAKE_DEVICE_BYTES), bytes, device);
}

static CUresult read_attribute(int *value, CUdevice_attribute attribute)
{
    static const int values[CU_DEVICE_ATTRIBUTE_MAX] = {
        [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR] = FAKE_COMPUTE_MAJOR,
        [CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT] = FAKE_MULTIPROCESSORS,
        [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = 1024,
        [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR] = 2048,
        [CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK] = 65536,
        [CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR] = 65536,
        [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK] = 49152,
        [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR] = 65536,
        [CU_DEVICE_ATTRIBUTE_WARP_SIZE] = 32,
        [CU_DEVICE_ATTRIBUTE_CLOCK_RATE] = 1000000,
    };
    if (attribute <= 0 || attribute >= CU_DEVICE_ATTRIBUTE_MAX)
        return CUDA_ERROR_INVALID_VALUE;
    return STORE(value, values[attribute]);
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    DRIVER_CALL(cuDeviceGetAttribute, device_check(device) ?: read_attribute(value, attribute), value, attribute,
                device);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    DRIVER_CALL(cuDevicePrimaryCtxRetain, context_retain_primary(context, device), context, device);
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device)
{
    DRIVER_CALL(cuDevicePrimaryCtxRelease, context_release_primary(device), device);
}

CUresult cuDevicePrimaryCtxReset(CUdevice device)
{
    DRIVER_CALL(cuDevicePrimaryCtxReset, context_reset_primary(device), device);
}

CUresult cuCtxCreate(CUcontext *context, CUctxCreateParams *options, unsigned flags, CUdevice device)
{
    DRIVER_CALL(cuCtxCreate, context_create(context, device), context, options, flags, device);
}

CUresult cuCtxDestroy(CUcontext context)
{
    DRIVER_CALL(cuCtxDestroy, context_destroy(context), context);
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    DRIVER_CALL(cuCtxSetCurrent, context_set_current(context), context);
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    DRIVER_CALL(cuCtxGetCurrent, STORE(context, context_current()), context);
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    struct fake_place place;
    DRIVER_CALL(cuCtxGetDevice, context_place(context_current(), &place) ?: STORE(device, place.device), device);
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *is_active)
{
    DRIVER_CALL(cuDevicePrimaryCtxGetState,
                device_check(device) ?: STORE(flags, 0) ?: STORE(is_active, context_primary_is_live(device)), device,
                flags, is_active);
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context)
{
    DRIVER_CALL(cuStreamGetCtx, stream_context(stream, context), stream, context);
}

static CUresult exchange_capture_mode(CUstreamCaptureMode *mode)
{
    static _Thread_local CUstreamCaptureMode current;
    CUstreamCaptureMode previous = current;
    current = *mode;
    return STORE(mode, previous);
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    DRIVER_CALL(cuThreadExchangeStreamCaptureMode, exchange_capture_mode(mode), mode);
}

CUresult cuCtxSynchronize(void)
{
    DRIVER_BODY(cuCtxSynchronize, context_synchronize(context_current()));
}

CUresult cuCtxSynchronize_v2(CUcontext context)
{
    DRIVER_CALL(cuCtxSynchronize_v2, context_synchronize(context ? context : context_current()), context);
}

CUresult cuMemGetInfo(size_t *free_bytes, size_t *total_bytes)
{
    DRIVER_CALL(cuMemGetInfo, memory_info(free_bytes, total_bytes), free_bytes, total_bytes);
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes)
{
    DRIVER_CALL(cuMemAlloc, memory_allocate(address, bytes, CUPTI_ACTIVITY_MEMORY_KIND_DEVICE, NULL), address, bytes);
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t bytes, unsigned flags)
{
    DRIVER_CALL(cuMemAllocManaged, memory_allocate(address, bytes, CUPTI_ACTIVITY_MEMORY_KIND_MANAGED, NULL), address,
                bytes, flags);
}

CUresult cuMemAllocHost(void **address, size_t bytes)
{
    DRIVER_CALL(cuMemAllocHost, memory_allocate(address, bytes, CUPTI_ACTIVITY_MEMORY_KIND_PINNED, NULL), address,
                bytes);
}

CUresult cuMemHostAlloc(void **address, size_t bytes, unsigned flags)
{
    DRIVER_CALL(cuMemHostAlloc, memory_allocate(address, bytes, CUPTI_ACTIVITY_MEMORY_KIND_PINNED, NULL), address,
                bytes, flags);
}

CUresult cuMemFree(CUdeviceptr address)
{
    DRIVER_CALL(cuMemFree, memory_free((void *)address, NULL), address);
}

CUresult cuMemFreeHost(void *address)
{
    DRIVER_CALL(cuMemFreeHost, memory_free(address, NULL), address);
}

/* Any image is a module, and it has a kernel of every name. */
CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    DRIVER_CALL(cuModuleLoadData, STORE(module, (CUmodule)image), module, image);
}

static CUfunction function_create(const char *name)
{
    CUfunction function = fake_allocate(sizeof *function);
    function->name = strdup(name);
    return function;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    DRIVER_CALL(cuModuleGetFunction, STORE(function, function_create(name)), function, module, name);
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    DRIVER_CALL(cuStreamCreate, stream_create(stream, flags), stream, flags);
}

CUresult cuStreamDestroy(CUstream stream)
{
    DRIVER_CALL(cuStreamDestroy, stream_destroy(stream), stream);
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    DRIVER_CALL(cuEventCreate, STORE(event, fake_allocate(sizeof **event)), event, flags);
}

CUresult cuEventSynchronize(CUevent event)
{
    DRIVER_CALL(cuEventSynchronize, event_synchronize(event), event);
}

CUresult cuEventQuery(CUevent event)
{
    DRIVER_CALL(cuEventQuery, event_query(event), event);
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end)
{
    DRIVER_CALL(cuEventElapsedTime, event_elapsed(milliseconds, start, end), milliseconds, start, end);
}

CUresult cuEventDestroy(CUevent event)
{
    DRIVER_CALL(cuEventDestroy, event ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE, event);
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph, unsigned long long flags)
{
    DRIVER_CALL(cuGraphInstantiateWithFlags, graph_instantiate(executable, graph), executable, graph, flags);
}

CUresult cuGraphDestroy(CUgraph graph)
{
    DRIVER_CALL(cuGraphDestroy, graph ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE, graph);
}

CUresult cuGraphExecDestroy(CUgraphExec executable)
{
    DRIVER_CALL(cuGraphExecDestroy, executable ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE, executable);
}

CUresult cuProfilerStart(void)
{
    DRIVER_BODY(cuProfilerStart, (counter_add(COUNT_PROFILER_STARTS), CUDA_SUCCESS));
}

CUresult cuProfilerStop(void)
{
    DRIVER_BODY(cuProfilerStop, (counter_add(COUNT_PROFILER_STOPS), CUDA_SUCCESS));
}
