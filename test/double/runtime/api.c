/* The runtime's entry points that do not depend on the default stream. */
#include "test/double/runtime/runtime.h"

/* pip ships cudaProfiler.h apart from the other headers. */
CUresult cuProfilerStart(void);
CUresult cuProfilerStop(void);

cudaError_t cudaRuntimeGetVersion(int *version)
{
    RUNTIME_QUERY(cudaRuntimeGetVersion, v3020, NEEDS_NOTHING, STORE(version, FAKE_MAJOR >= 13 ? 13000 : 12090),
                  version);
}

cudaError_t cudaDriverGetVersion(int *version)
{
    RUNTIME_QUERY(cudaDriverGetVersion, v3020, NEEDS_NOTHING, STORE(version, CUDA_VERSION), version);
}

cudaError_t cudaGetLastError(void)
{
    RUNTIME_BODY(cudaGetLastError, v3020, NEEDS_NOTHING, runtime_take_error(true));
}

cudaError_t cudaPeekAtLastError(void)
{
    RUNTIME_BODY(cudaPeekAtLastError, v3020, NEEDS_NOTHING, runtime_take_error(false));
}

cudaError_t cudaGetDeviceCount(int *count)
{
    RUNTIME_QUERY(cudaGetDeviceCount, v3020, NEEDS_DRIVER, DRIVER(cuDeviceGetCount, count), count);
}

cudaError_t cudaGetDevice(int *device)
{
    RUNTIME_QUERY(cudaGetDevice, v3020, NEEDS_DRIVER, STORE(device, runtime_device()), device);
}

cudaError_t cudaSetDevice(int device)
{
    RUNTIME_QUERY(cudaSetDevice, v3020, NEEDS_DRIVER, runtime_select_device(device), device);
}

/* CUDA 12's structure has another layout, which these headers do not describe. */
#if FAKE_MAJOR >= 13
static cudaError_t read_properties(struct cudaDeviceProp *properties, int device)
{
    *properties = (struct cudaDeviceProp){
        .totalGlobalMem = FAKE_DEVICE_BYTES, .major = FAKE_COMPUTE_MAJOR, .multiProcessorCount = FAKE_MULTIPROCESSORS};
    return DRIVER(cuDeviceGetName, properties->name, sizeof properties->name, device);
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device)
{
    RUNTIME_QUERY(cudaGetDeviceProperties, v12000, NEEDS_DRIVER, read_properties(properties, device), properties,
                  device);
}
#endif

cudaError_t cudaDeviceSynchronize(void)
{
    RUNTIME_BODY(cudaDeviceSynchronize, v3020, NEEDS_CONTEXT,
                 FAKE_MAJOR >= 13 ? DRIVER(cuCtxSynchronize_v2, NULL) : DRIVER(cuCtxSynchronize));
}

cudaError_t cudaDeviceReset(void)
{
    RUNTIME_BODY(cudaDeviceReset, v3020, NEEDS_DRIVER, DRIVER(cuDevicePrimaryCtxReset, runtime_device()));
}

cudaError_t cudaProfilerStart(void)
{
    RUNTIME_BODY(cudaProfilerStart, v4000, NEEDS_CONTEXT, DRIVER(cuProfilerStart));
}

cudaError_t cudaProfilerStop(void)
{
    RUNTIME_BODY(cudaProfilerStop, v4000, NEEDS_CONTEXT, DRIVER(cuProfilerStop));
}

cudaError_t cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes)
{
    RUNTIME_CALL(cudaMemGetInfo, v3020, DRIVER(cuMemGetInfo, free_bytes, total_bytes), free_bytes, total_bytes);
}

cudaError_t cudaMalloc(void **address, size_t bytes)
{
    RUNTIME_CALL(cudaMalloc, v3020, bytes ? DRIVER(cuMemAlloc, (CUdeviceptr *)address, bytes) : STORE(address, NULL),
                 address, bytes);
}

cudaError_t cudaMallocManaged(void **address, size_t bytes, unsigned flags)
{
    RUNTIME_CALL(cudaMallocManaged, v6000, DRIVER(cuMemAllocManaged, (CUdeviceptr *)address, bytes, flags), address,
                 bytes, flags);
}

cudaError_t cudaMallocHost(void **address, size_t bytes)
{
    RUNTIME_CALL(cudaMallocHost, v3020, DRIVER(cuMemHostAlloc, address, bytes, 0), address, bytes);
}

cudaError_t cudaHostAlloc(void **address, size_t bytes, unsigned flags)
{
    RUNTIME_CALL(cudaHostAlloc, v3020, DRIVER(cuMemHostAlloc, address, bytes, flags), address, bytes, flags);
}

cudaError_t cudaFree(void *address)
{
    RUNTIME_CALL(cudaFree, v3020, address ? DRIVER(cuMemFree, (CUdeviceptr)address) : cudaSuccess, address);
}

cudaError_t cudaFreeHost(void *address)
{
    RUNTIME_CALL(cudaFreeHost, v3020, address ? DRIVER(cuMemFreeHost, address) : cudaSuccess, address);
}

/* The driver tells the devices from the addresses, so the contexts are left out. */
cudaError_t cudaMemcpyPeer(void *target, int to, const void *source, int from, size_t bytes)
{
    RUNTIME_CALL(cudaMemcpyPeer, v4000,
                 DRIVER(cuMemcpyPeer, (CUdeviceptr)target, NULL, (CUdeviceptr)source, NULL, bytes), target, to, source,
                 from, bytes);
}

cudaError_t cudaMemcpyPeerAsync(void *target, int to, const void *source, int from, size_t bytes, cudaStream_t stream)
{
    RUNTIME_CALL(cudaMemcpyPeerAsync, v4000,
                 DRIVER(cuMemcpyPeerAsync, (CUdeviceptr)target, NULL, (CUdeviceptr)source, NULL, bytes, stream), target,
                 to, source, from, bytes, stream);
}

cudaError_t cudaStreamCreate(cudaStream_t *stream)
{
    RUNTIME_CALL(cudaStreamCreate, v3020, DRIVER(cuStreamCreate, stream, 0), stream);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags)
{
    RUNTIME_CALL(cudaStreamCreateWithFlags, v5000, DRIVER(cuStreamCreate, stream, flags), stream, flags);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream)
{
    RUNTIME_CALL(cudaStreamDestroy, v5050, DRIVER(cuStreamDestroy, stream), stream);
}

cudaError_t cudaEventCreate(cudaEvent_t *event)
{
    RUNTIME_CALL(cudaEventCreate, v3020, DRIVER(cuEventCreate, event, 0), event);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags)
{
    RUNTIME_CALL(cudaEventCreateWithFlags, v3020, DRIVER(cuEventCreate, event, flags), event, flags);
}

cudaError_t cudaEventSynchronize(cudaEvent_t event)
{
    RUNTIME_CALL(cudaEventSynchronize, v3020, DRIVER(cuEventSynchronize, event), event);
}

cudaError_t cudaEventQuery(cudaEvent_t event)
{
    RUNTIME_CALL(cudaEventQuery, v3020, DRIVER(cuEventQuery, event), event);
}

cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end)
{
    RUNTIME_CALL(cudaEventElapsedTime, v12080, DRIVER(cuEventElapsedTime, milliseconds, start, end), milliseconds,
                 start, end);
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    RUNTIME_CALL(cudaEventDestroy, v3020, DRIVER(cuEventDestroy, event), event);
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *executable, cudaGraph_t graph, unsigned long long flags)
{
    RUNTIME_CALL(cudaGraphInstantiate, v12000, DRIVER(cuGraphInstantiateWithFlags, executable, graph, flags),
                 executable, graph, flags);
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph)
{
    RUNTIME_CALL(cudaGraphDestroy, v10000, DRIVER(cuGraphDestroy, graph), graph);
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable)
{
    RUNTIME_CALL(cudaGraphExecDestroy, v10000, DRIVER(cuGraphExecDestroy, executable), executable);
}
