/* The driver's entry points that use the default stream. per_thread_api.c compiles them again, and cuda.h then gives
 * them their _ptsz and _ptds names. */
#include "test/double/driver/driver.h"

#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
#define DEFAULT_STREAM CU_STREAM_PER_THREAD
#else
#define DEFAULT_STREAM CU_STREAM_LEGACY
#endif

static CUstream or_default(CUstream stream)
{
    return stream ? stream : DEFAULT_STREAM;
}

static CUresult launch(CUfunction function, CUlaunchConfig config, void **arguments)
{
    config.hStream = or_default(config.hStream);
    return gpu_launch(function, &config, arguments);
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void **arguments,
                        void **extra)
{
    CUlaunchConfig config = {grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream, NULL, 0};
    DRIVER_LAUNCH(cuLaunchKernel, function ? function->name : NULL, launch(function, config, arguments), function,
                  grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream, arguments, extra);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **arguments, void **extra)
{
    DRIVER_LAUNCH(cuLaunchKernelEx, function ? function->name : NULL, launch(function, *config, arguments), config,
                  function, arguments, extra);
}

#define COPY(target, source, bytes) memory_copy((void *)(target), (void *)(source), bytes, DEFAULT_STREAM, false)
#define COPY_ASYNC(target, source, bytes, stream) \
    memory_copy((void *)(target), (void *)(source), bytes, or_default(stream), true)

CUresult cuMemcpy(CUdeviceptr target, CUdeviceptr source, size_t bytes)
{
    DRIVER_CALL(cuMemcpy, COPY(target, source, bytes), target, source, bytes);
}

CUresult cuMemcpyHtoD(CUdeviceptr target, const void *source, size_t bytes)
{
    DRIVER_CALL(cuMemcpyHtoD, COPY(target, source, bytes), target, source, bytes);
}

CUresult cuMemcpyDtoH(void *target, CUdeviceptr source, size_t bytes)
{
    DRIVER_CALL(cuMemcpyDtoH, COPY(target, source, bytes), target, source, bytes);
}

CUresult cuMemcpyDtoD(CUdeviceptr target, CUdeviceptr source, size_t bytes)
{
    DRIVER_CALL(cuMemcpyDtoD, COPY(target, source, bytes), target, source, bytes);
}

CUresult cuMemcpyPeer(CUdeviceptr target, CUcontext to, CUdeviceptr source, CUcontext from, size_t bytes)
{
    DRIVER_CALL(cuMemcpyPeer, COPY(target, source, bytes), target, to, source, from, bytes);
}

CUresult cuMemcpyAsync(CUdeviceptr target, CUdeviceptr source, size_t bytes, CUstream stream)
{
    DRIVER_CALL(cuMemcpyAsync, COPY_ASYNC(target, source, bytes, stream), target, source, bytes, stream);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr target, const void *source, size_t bytes, CUstream stream)
{
    DRIVER_CALL(cuMemcpyHtoDAsync, COPY_ASYNC(target, source, bytes, stream), target, source, bytes, stream);
}

CUresult cuMemcpyDtoHAsync(void *target, CUdeviceptr source, size_t bytes, CUstream stream)
{
    DRIVER_CALL(cuMemcpyDtoHAsync, COPY_ASYNC(target, source, bytes, stream), target, source, bytes, stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr target, CUdeviceptr source, size_t bytes, CUstream stream)
{
    DRIVER_CALL(cuMemcpyDtoDAsync, COPY_ASYNC(target, source, bytes, stream), target, source, bytes, stream);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr target, CUcontext to, CUdeviceptr source, CUcontext from, size_t bytes,
                           CUstream stream)
{
    DRIVER_CALL(cuMemcpyPeerAsync, COPY_ASYNC(target, source, bytes, stream), target, to, source, from, bytes, stream);
}

CUresult cuMemsetD8(CUdeviceptr target, unsigned char value, size_t bytes)
{
    DRIVER_CALL(cuMemsetD8, memory_set((void *)target, value, bytes, DEFAULT_STREAM, false), target, value, bytes);
}

CUresult cuMemsetD8Async(CUdeviceptr target, unsigned char value, size_t bytes, CUstream stream)
{
    DRIVER_CALL(cuMemsetD8Async, memory_set((void *)target, value, bytes, or_default(stream), true), target, value,
                bytes, stream);
}

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t bytes, CUstream stream)
{
    DRIVER_CALL(cuMemAllocAsync, memory_allocate(address, bytes, CUPTI_ACTIVITY_MEMORY_KIND_DEVICE, or_default(stream)),
                address, bytes, stream);
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream)
{
    DRIVER_CALL(cuMemFreeAsync, memory_free((void *)address, or_default(stream)), address, stream);
}

CUresult cuStreamSynchronize(CUstream stream)
{
    DRIVER_CALL(cuStreamSynchronize, stream_synchronize(or_default(stream)), stream);
}

CUresult cuStreamQuery(CUstream stream)
{
    DRIVER_CALL(cuStreamQuery, stream_query(or_default(stream)), stream);
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags)
{
    DRIVER_CALL(cuStreamWaitEvent, stream_wait_event(or_default(stream), event), stream, event, flags);
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    DRIVER_CALL(cuEventRecord, event_record(event, or_default(stream)), event, stream);
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode)
{
    DRIVER_CALL(cuStreamBeginCapture, capture_begin(or_default(stream)), stream, mode);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph)
{
    DRIVER_CALL(cuStreamEndCapture, capture_end(or_default(stream), graph), stream, graph);
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status)
{
    DRIVER_CALL(cuStreamIsCapturing, capture_status(or_default(stream), status), stream, status);
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream)
{
    DRIVER_CALL(cuGraphLaunch, graph_launch(executable, or_default(stream)), executable, stream);
}
