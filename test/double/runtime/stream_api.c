/* The runtime's entry points that use the default stream. per_thread_api.c compiles them again, and CUDA's headers
 * then give both them and the driver's functions their _ptsz and _ptds names. */
#include "test/double/runtime/runtime.h"

/* The version in the callback id of a call that is older than per-thread streams. */
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
#define ORIGINAL v7000
#else
#define ORIGINAL v3020
#endif

/* Stands for a call that a newer runtime has and the client's headers lack. */
static void make_unknown_call(void)
{
    struct fake_call call = {
        .domain = CUPTI_CB_DOMAIN_RUNTIME_API, .cbid = FAKE_UNKNOWN_CBID, .name = "cudaFutureCall"};
    if (fake_settings()->unknown_cbids)
        runtime_end(&call, runtime_begin(&call, NEEDS_NOTHING));
}

static cudaError_t launch(const void *kernel, dim3 grid, dim3 block, void **arguments, size_t shared_bytes,
                          cudaStream_t stream)
{
    CUfunction function;
    CUcontext context;
    return DRIVER(cuCtxGetCurrent, &context) ?: kernel_function(kernel, &function) ?:
        DRIVER(cuLaunchKernel, function, grid.x, grid.y, grid.z, block.x, block.y, block.z, shared_bytes, stream,
               arguments, NULL);
}

static cudaError_t launch_as_211(const void *kernel, dim3 grid, dim3 block, void **arguments, size_t shared_bytes,
                                 cudaStream_t stream)
{
    RUNTIME_WITH_PARAMS(cudaLaunchKernel, v7000, NEEDS_CONTEXT, kernel_name(kernel),
                        launch(kernel, grid, block, arguments, shared_bytes, stream), kernel, grid, block, arguments,
                        shared_bytes, stream);
}

cudaError_t cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments, size_t shared_bytes,
                             cudaStream_t stream)
{
    make_unknown_call();
    return launch_as_211(kernel, grid, block, arguments, shared_bytes, stream);
}

/* Which callbacks the real <<<>>> fires is unconfirmed, so FAKE_CUDA_LAUNCH_CBID offers each possibility. */
cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block, void **arguments, size_t shared_bytes,
                               cudaStream_t stream)
{
    int64_t cbid = FAKE_MAJOR >= 13 ? fake_settings()->launch_cbid : 211;
    make_unknown_call();
    if (cbid == 211)
        return launch_as_211(kernel, grid, block, arguments, shared_bytes, stream);
    RUNTIME_BODY(__cudaLaunchKernel, v13000, NEEDS_CONTEXT,
                 (cbid == 505 ? launch : launch_as_211)(kernel, grid, block, arguments, shared_bytes, stream),
                 .symbol = kernel_name(kernel));
}

static cudaError_t launch_extended(const cudaLaunchConfig_t *config, const void *kernel, void **arguments)
{
    dim3 grid = config->gridDim, block = config->blockDim;
    CUlaunchConfig converted = {grid.x,         grid.y, grid.z, block.x, block.y, block.z, config->dynamicSmemBytes,
                                config->stream, NULL,   0};
    CUfunction function;
    return kernel_function(kernel, &function) ?: DRIVER(cuLaunchKernelEx, &converted, function, arguments, NULL);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t *config, const void *kernel, void **arguments)
{
    RUNTIME_WITH_PARAMS(cudaLaunchKernelExC, v11060, NEEDS_CONTEXT, kernel_name(kernel),
                        launch_extended(config, kernel, arguments), config, kernel, arguments);
}

/* Not inlined, so that a test can give it the name that the static cudart has for its inner functions. */
__attribute__((noinline)) static cudaError_t copy(void *target, const void *source, size_t bytes,
                                                  enum cudaMemcpyKind kind)
{
    switch (kind) {
    case cudaMemcpyHostToDevice:
        return DRIVER(cuMemcpyHtoD, (CUdeviceptr)target, source, bytes);
    case cudaMemcpyDeviceToHost:
        return DRIVER(cuMemcpyDtoH, target, (CUdeviceptr)source, bytes);
    case cudaMemcpyDeviceToDevice:
        return DRIVER(cuMemcpyDtoD, (CUdeviceptr)target, (CUdeviceptr)source, bytes);
    default:
        return DRIVER(cuMemcpy, (CUdeviceptr)target, (CUdeviceptr)source, bytes);
    }
}

cudaError_t cudaMemcpy(void *target, const void *source, size_t bytes, enum cudaMemcpyKind kind)
{
    RUNTIME_CALL(cudaMemcpy, ORIGINAL, copy(target, source, bytes, kind), target, source, bytes, kind);
}

static cudaError_t copy_async(void *target, const void *source, size_t bytes, enum cudaMemcpyKind kind,
                              cudaStream_t stream)
{
    switch (kind) {
    case cudaMemcpyHostToDevice:
        return DRIVER(cuMemcpyHtoDAsync, (CUdeviceptr)target, source, bytes, stream);
    case cudaMemcpyDeviceToHost:
        return DRIVER(cuMemcpyDtoHAsync, target, (CUdeviceptr)source, bytes, stream);
    case cudaMemcpyDeviceToDevice:
        return DRIVER(cuMemcpyDtoDAsync, (CUdeviceptr)target, (CUdeviceptr)source, bytes, stream);
    default:
        return DRIVER(cuMemcpyAsync, (CUdeviceptr)target, (CUdeviceptr)source, bytes, stream);
    }
}

cudaError_t cudaMemcpyAsync(void *target, const void *source, size_t bytes, enum cudaMemcpyKind kind,
                            cudaStream_t stream)
{
    RUNTIME_CALL(cudaMemcpyAsync, ORIGINAL, copy_async(target, source, bytes, kind, stream), target, source, bytes,
                 kind, stream);
}

cudaError_t cudaMemset(void *target, int value, size_t bytes)
{
    RUNTIME_CALL(cudaMemset, ORIGINAL, DRIVER(cuMemsetD8, (CUdeviceptr)target, value, bytes), target, value, bytes);
}

cudaError_t cudaMemsetAsync(void *target, int value, size_t bytes, cudaStream_t stream)
{
    RUNTIME_CALL(cudaMemsetAsync, ORIGINAL, DRIVER(cuMemsetD8Async, (CUdeviceptr)target, value, bytes, stream), target,
                 value, bytes, stream);
}

cudaError_t cudaMallocAsync(void **address, size_t bytes, cudaStream_t stream)
{
    RUNTIME_CALL(cudaMallocAsync, v11020, DRIVER(cuMemAllocAsync, (CUdeviceptr *)address, bytes, stream), address,
                 bytes, stream);
}

cudaError_t cudaFreeAsync(void *address, cudaStream_t stream)
{
    RUNTIME_CALL(cudaFreeAsync, v11020, DRIVER(cuMemFreeAsync, (CUdeviceptr)address, stream), address, stream);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
    RUNTIME_CALL(cudaStreamSynchronize, ORIGINAL, DRIVER(cuStreamSynchronize, stream), stream);
}

cudaError_t cudaStreamQuery(cudaStream_t stream)
{
    RUNTIME_CALL(cudaStreamQuery, ORIGINAL, DRIVER(cuStreamQuery, stream), stream);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags)
{
    RUNTIME_CALL(cudaStreamWaitEvent, ORIGINAL, DRIVER(cuStreamWaitEvent, stream, event, flags), stream, event, flags);
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    RUNTIME_CALL(cudaEventRecord, ORIGINAL, DRIVER(cuEventRecord, event, stream), event, stream);
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode)
{
    RUNTIME_CALL(cudaStreamBeginCapture, v10000, DRIVER(cuStreamBeginCapture, stream, (CUstreamCaptureMode)mode),
                 stream, mode);
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph)
{
    RUNTIME_CALL(cudaStreamEndCapture, v10000, DRIVER(cuStreamEndCapture, stream, graph), stream, graph);
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *status)
{
    RUNTIME_CALL(cudaStreamIsCapturing, v10000, DRIVER(cuStreamIsCapturing, stream, (CUstreamCaptureStatus *)status),
                 stream, status);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream)
{
    RUNTIME_CALL(cudaGraphLaunch, v10000, DRIVER(cuGraphLaunch, executable, stream), executable, stream);
}
