/* The CUDA Runtime functions that have hooks. All have the same signature in CUDA 12 and 13. A row holds:
 *   the function, and the version in the name of CUPTI's structure for its arguments (or BARE, if none is read);
 *   the suffix of its per-thread form, or ONLY;
 *   its enum call_kind and enum api_role, without their prefixes;
 *   its parameters' types;
 *   what its arguments mean, in the words of arguments.h. */
#pragma once

#define LAUNCH_TYPES(kernel_type) (kernel_type, dim3, dim3, void **, size_t, cudaStream_t)

// clang-format off
#define RUNTIME_TABLE(X) \
    X(cudaLaunchKernel, v7000, ptsz, LAUNCH, NONE, LAUNCH_TYPES(const void *), KERNEL(p, p->func, p->sharedMem)) \
    X(cudaLaunchCooperativeKernel, v9000, ptsz, LAUNCH, NONE, LAUNCH_TYPES(const void *), KERNEL(p, p->func, p->sharedMem)) \
    X(cudaLaunchKernelExC, v11060, ptsz, LAUNCH, NONE, (const cudaLaunchConfig_t *, const void *, void **), IF_GIVEN(p->config, KERNEL(p->config, p->func, p->config->dynamicSmemBytes))) \
    X(cudaLaunchHostFunc, v10000, ptsz, OTHER, NONE, (cudaStream_t, cudaHostFn_t, void *), ON(p->stream)) \
    \
    X(cudaMemcpy, v3020, ptds, COPY, NONE, (void *, const void *, size_t, enum cudaMemcpyKind), COPY(p->count, p->kind)) \
    X(cudaMemcpyAsync, v3020, ptsz, COPY, NONE, (void *, const void *, size_t, enum cudaMemcpyKind, cudaStream_t), COPY(p->count, p->kind), ON(p->stream)) \
    X(cudaMemcpyToSymbol, v3020, ptds, COPY, NONE, (const void *, const void *, size_t, size_t, enum cudaMemcpyKind), COPY(p->count, p->kind)) \
    X(cudaMemcpyToSymbolAsync, v3020, ptsz, COPY, NONE, (const void *, const void *, size_t, size_t, enum cudaMemcpyKind, cudaStream_t), COPY(p->count, p->kind), ON(p->stream)) \
    X(cudaMemcpyFromSymbol, v3020, ptds, COPY, NONE, (void *, const void *, size_t, size_t, enum cudaMemcpyKind), COPY(p->count, p->kind)) \
    X(cudaMemcpyFromSymbolAsync, v3020, ptsz, COPY, NONE, (void *, const void *, size_t, size_t, enum cudaMemcpyKind, cudaStream_t), COPY(p->count, p->kind), ON(p->stream)) \
    X(cudaMemcpy2D, v3020, ptds, COPY, NONE, (void *, size_t, const void *, size_t, size_t, size_t, enum cudaMemcpyKind), COPY(AREA, p->kind)) \
    X(cudaMemcpy2DAsync, v3020, ptsz, COPY, NONE, (void *, size_t, const void *, size_t, size_t, size_t, enum cudaMemcpyKind, cudaStream_t), COPY(AREA, p->kind), ON(p->stream)) \
    X(cudaMemcpy2DToArray, v3020, ptds, COPY, NONE, (cudaArray_t, size_t, size_t, const void *, size_t, size_t, size_t, enum cudaMemcpyKind), COPY(AREA, p->kind)) \
    X(cudaMemcpy2DToArrayAsync, v3020, ptsz, COPY, NONE, (cudaArray_t, size_t, size_t, const void *, size_t, size_t, size_t, enum cudaMemcpyKind, cudaStream_t), COPY(AREA, p->kind), ON(p->stream)) \
    X(cudaMemcpy2DFromArray, v3020, ptds, COPY, NONE, (void *, size_t, cudaArray_const_t, size_t, size_t, size_t, size_t, enum cudaMemcpyKind), COPY(AREA, p->kind)) \
    X(cudaMemcpy2DFromArrayAsync, v3020, ptsz, COPY, NONE, (void *, size_t, cudaArray_const_t, size_t, size_t, size_t, size_t, enum cudaMemcpyKind, cudaStream_t), COPY(AREA, p->kind), ON(p->stream)) \
    X(cudaMemcpy3D, v3020, ptds, COPY, NONE, (const struct cudaMemcpy3DParms *), IF_GIVEN(p->p, COPY(VOLUME(p->p->extent), p->p->kind), UNLESS_IN_ELEMENTS(p->p))) \
    X(cudaMemcpy3DAsync, v3020, ptsz, COPY, NONE, (const struct cudaMemcpy3DParms *, cudaStream_t), IF_GIVEN(p->p, COPY(VOLUME(p->p->extent), p->p->kind), UNLESS_IN_ELEMENTS(p->p)), ON(p->stream)) \
    X(cudaMemcpyPeer, v4000, ONLY, COPY, NONE, (void *, int, const void *, int, size_t), PEER_COPY(p->count)) \
    X(cudaMemcpyPeerAsync, v4000, ONLY, COPY, NONE, (void *, int, const void *, int, size_t, cudaStream_t), PEER_COPY(p->count), ON(p->stream)) \
    X(cudaMemcpy3DPeer, v4000, ptds, COPY, NONE, (const struct cudaMemcpy3DPeerParms *), IF_GIVEN(p->p, PEER_COPY(VOLUME(p->p->extent)), UNLESS_IN_ELEMENTS(p->p))) \
    X(cudaMemcpy3DPeerAsync, v4000, ptsz, COPY, NONE, (const struct cudaMemcpy3DPeerParms *, cudaStream_t), IF_GIVEN(p->p, PEER_COPY(VOLUME(p->p->extent)), UNLESS_IN_ELEMENTS(p->p)), ON(p->stream)) \
    \
    X(cudaMemset, v3020, ptds, MEMSET, NONE, (void *, int, size_t), BYTES(p->count)) \
    X(cudaMemsetAsync, v3020, ptsz, MEMSET, NONE, (void *, int, size_t, cudaStream_t), BYTES(p->count), ON(p->stream)) \
    X(cudaMemset2D, v3020, ptds, MEMSET, NONE, (void *, size_t, int, size_t, size_t), BYTES(AREA)) \
    X(cudaMemset2DAsync, v3020, ptsz, MEMSET, NONE, (void *, size_t, int, size_t, size_t, cudaStream_t), BYTES(AREA), ON(p->stream)) \
    X(cudaMemset3D, v3020, ptds, MEMSET, NONE, (struct cudaPitchedPtr, int, struct cudaExtent), BYTES(VOLUME(p->extent))) \
    X(cudaMemset3DAsync, v3020, ptsz, MEMSET, NONE, (struct cudaPitchedPtr, int, struct cudaExtent, cudaStream_t), BYTES(VOLUME(p->extent)), ON(p->stream)) \
    \
    X(cudaMalloc, v3020, ONLY, ALLOCATE, NONE, (void **, size_t), BYTES(p->size)) \
    X(cudaMallocHost, v3020, ONLY, ALLOCATE, NONE, (void **, size_t), BYTES(p->size)) \
    X(cudaHostAlloc, v3020, ONLY, ALLOCATE, NONE, (void **, size_t, unsigned), BYTES(p->size)) \
    X(cudaMallocManaged, v6000, ONLY, ALLOCATE, NONE, (void **, size_t, unsigned), BYTES(p->size)) \
    X(cudaMallocPitch, v3020, ONLY, ALLOCATE, NONE, (void **, size_t *, size_t, size_t), BYTES(AREA)) \
    X(cudaMalloc3D, v3020, ONLY, ALLOCATE, NONE, (struct cudaPitchedPtr *, struct cudaExtent), BYTES(VOLUME(p->extent))) \
    X(cudaMallocArray, BARE, ONLY, ALLOCATE, NONE, (cudaArray_t *, const struct cudaChannelFormatDesc *, size_t, size_t, unsigned), NOTHING) \
    X(cudaMalloc3DArray, BARE, ONLY, ALLOCATE, NONE, (cudaArray_t *, const struct cudaChannelFormatDesc *, struct cudaExtent, unsigned), NOTHING) \
    X(cudaMallocAsync, v11020, ptsz, ALLOCATE, NONE, (void **, size_t, cudaStream_t), BYTES(p->size), ON(p->hStream)) \
    X(cudaMallocFromPoolAsync, v11020, ptsz, ALLOCATE, NONE, (void **, size_t, cudaMemPool_t, cudaStream_t), BYTES(p->size), ON(p->stream)) \
    X(cudaFree, BARE, ONLY, FREE, NONE, (void *), NOTHING) \
    X(cudaFreeHost, BARE, ONLY, FREE, NONE, (void *), NOTHING) \
    X(cudaFreeArray, BARE, ONLY, FREE, NONE, (cudaArray_t), NOTHING) \
    X(cudaFreeAsync, v11020, ptsz, FREE, NONE, (void *, cudaStream_t), ON(p->hStream)) \
    X(cudaHostRegister, v4000, ONLY, OTHER, NONE, (void *, size_t, unsigned), BYTES(p->size)) \
    X(cudaHostUnregister, BARE, ONLY, OTHER, NONE, (void *), NOTHING) \
    X(cudaMemGetInfo, BARE, ONLY, OTHER, NONE, (size_t *, size_t *), NOTHING) \
    \
    X(cudaDeviceSynchronize, BARE, ONLY, SYNC, NONE, (), NOTHING) \
    X(cudaStreamSynchronize, v3020, ptsz, SYNC, NONE, (cudaStream_t), ON(p->stream)) \
    X(cudaEventSynchronize, v3020, ONLY, SYNC, NONE, (cudaEvent_t), EVENT(p->event)) \
    \
    X(cudaStreamCreate, BARE, ONLY, OTHER, NONE, (cudaStream_t *), NOTHING) \
    X(cudaStreamCreateWithFlags, BARE, ONLY, OTHER, NONE, (cudaStream_t *, unsigned), NOTHING) \
    X(cudaStreamCreateWithPriority, BARE, ONLY, OTHER, NONE, (cudaStream_t *, unsigned, int), NOTHING) \
    X(cudaStreamDestroy, v5050, ONLY, OTHER, DESTROY_STREAM, (cudaStream_t), ON(p->stream)) \
    X(cudaStreamQuery, v3020, ptsz, OTHER, NONE, (cudaStream_t), ON(p->stream)) \
    X(cudaStreamAddCallback, v5000, ptsz, OTHER, NONE, (cudaStream_t, cudaStreamCallback_t, void *, unsigned), ON(p->stream)) \
    X(cudaStreamWaitEvent, v3020, ptsz, STREAM_WAIT, WAIT_FOR_EVENT, (cudaStream_t, cudaEvent_t, unsigned), ON(p->stream), EVENT(p->event)) \
    X(cudaStreamBeginCapture, v10000, ptsz, OTHER, BEGIN_CAPTURE, (cudaStream_t, enum cudaStreamCaptureMode), ON(p->stream)) \
    X(cudaStreamBeginCaptureToGraph, v12030, ptsz, OTHER, BEGIN_CAPTURE, (cudaStream_t, cudaGraph_t, const cudaGraphNode_t *, const cudaGraphEdgeData *, size_t, enum cudaStreamCaptureMode), ON(p->stream)) \
    X(cudaStreamEndCapture, v10000, ptsz, OTHER, END_CAPTURE, (cudaStream_t, cudaGraph_t *), ON(p->stream)) \
    \
    X(cudaEventCreate, BARE, ONLY, OTHER, NONE, (cudaEvent_t *), NOTHING) \
    X(cudaEventCreateWithFlags, BARE, ONLY, OTHER, NONE, (cudaEvent_t *, unsigned), NOTHING) \
    X(cudaEventDestroy, v3020, ONLY, OTHER, NONE, (cudaEvent_t), EVENT(p->event)) \
    X(cudaEventQuery, v3020, ONLY, OTHER, NONE, (cudaEvent_t), EVENT(p->event)) \
    X(cudaEventElapsedTime, BARE, ONLY, OTHER, NONE, (float *, cudaEvent_t, cudaEvent_t), NOTHING) \
    X(cudaEventRecord, v3020, ptsz, EVENT_RECORD, RECORD_EVENT, (cudaEvent_t, cudaStream_t), ON(p->stream), EVENT(p->event)) \
    X(cudaEventRecordWithFlags, v11010, ptsz, EVENT_RECORD, RECORD_EVENT, (cudaEvent_t, cudaStream_t, unsigned), ON(p->stream), EVENT(p->event), EXTERNAL_IF(p->flags & cudaEventRecordExternal)) \
    \
    X(cudaGraphLaunch, v10000, ptsz, GRAPH_LAUNCH, NONE, (cudaGraphExec_t, cudaStream_t), ON(p->stream)) \
    X(cudaGraphUpload, v10000, ptsz, OTHER, NONE, (cudaGraphExec_t, cudaStream_t), ON(p->stream)) \
    X(cudaGraphCreate, BARE, ONLY, OTHER, NONE, (cudaGraph_t *, unsigned), NOTHING) \
    X(cudaGraphDestroy, BARE, ONLY, OTHER, NONE, (cudaGraph_t), NOTHING) \
    X(cudaGraphInstantiate, BARE, ONLY, OTHER, NONE, (cudaGraphExec_t *, cudaGraph_t, unsigned long long), NOTHING) \
    X(cudaGraphInstantiateWithFlags, BARE, ONLY, OTHER, NONE, (cudaGraphExec_t *, cudaGraph_t, unsigned long long), NOTHING) \
    X(cudaGraphInstantiateWithParams, BARE, ptsz, OTHER, NONE, (cudaGraphExec_t *, cudaGraph_t, cudaGraphInstantiateParams *), NOTHING) \
    X(cudaGraphExecUpdate, BARE, ONLY, OTHER, NONE, (cudaGraphExec_t, cudaGraph_t, cudaGraphExecUpdateResultInfo *), NOTHING) \
    X(cudaGraphExecDestroy, BARE, ONLY, OTHER, NONE, (cudaGraphExec_t), NOTHING) \
    \
    X(cudaGetDeviceCount, BARE, ONLY, OTHER, NONE, (int *), NOTHING) \
    X(cudaGetDeviceProperties, BARE, ONLY, OTHER, NONE, (struct cudaDeviceProp *, int), NOTHING) \
    X(cudaSetDevice, BARE, ONLY, OTHER, NONE, (int), NOTHING) \
    X(cudaSetDeviceFlags, BARE, ONLY, OTHER, NONE, (unsigned), NOTHING) \
    X(cudaInitDevice, BARE, ONLY, OTHER, NONE, (int, unsigned, unsigned), NOTHING) \
    X(cudaDeviceEnablePeerAccess, BARE, ONLY, OTHER, NONE, (int, unsigned), NOTHING) \
    X(cudaDeviceDisablePeerAccess, BARE, ONLY, OTHER, NONE, (int), NOTHING) \
    X(cudaDeviceReset, BARE, ONLY, OTHER, DESTROY_CONTEXT, (), NOTHING) \
    X(cudaProfilerStart, BARE, ONLY, OTHER, START_PROFILER, (), NOTHING) \
    X(cudaProfilerStop, BARE, ONLY, OTHER, STOP_PROFILER, (), NOTHING)
// clang-format on
