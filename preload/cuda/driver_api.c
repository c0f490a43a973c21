/* The driver's functions whose arguments are recorded, or that have a role. Only CUPTI sees them. */
#include "preload/cuda/arguments.h"

#include <string.h>

#define KERNEL(launch)                                                         \
    (BYTES((launch)->sharedMemBytes), ON((launch)->hStream),                   \
     TRIPLE(grid, (launch)->gridDimX, (launch)->gridDimY, (launch)->gridDimZ), \
     TRIPLE(block, (launch)->blockDimX, (launch)->blockDimY, (launch)->blockDimZ))
#define SHAPED_COPY(depth)                                                       \
    IF_GIVEN(p->pCopy, COPY(p->pCopy->WidthInBytes * p->pCopy->Height * (depth), \
                            direction_between(p->pCopy->srcMemoryType, p->pCopy->dstMemoryType)))
#define PEER_VOLUME IF_GIVEN(p->pCopy, PEER_COPY(p->pCopy->WidthInBytes * p->pCopy->Height * p->pCopy->Depth))

static enum copy_direction direction_between(CUmemorytype source, CUmemorytype destination)
{
    if (source == CU_MEMORYTYPE_UNIFIED || destination == CU_MEMORYTYPE_UNIFIED)
        return COPY_UNKNOWN;
    if (source == CU_MEMORYTYPE_HOST)
        return destination == CU_MEMORYTYPE_HOST ? COPY_HTOH : COPY_HTOD;
    return destination == CU_MEMORYTYPE_HOST ? COPY_DTOH : COPY_DTOD;
}

/* Each row: the symbol, its kind and role, and what its arguments mean. */
// clang-format off
#define DRIVER_TABLE(X) \
    X(cuLaunchKernel, LAUNCH, NONE, KERNEL(p)) \
    X(cuLaunchCooperativeKernel, LAUNCH, NONE, KERNEL(p)) \
    X(cuLaunchKernelEx, LAUNCH, NONE, IF_GIVEN(p->config, KERNEL(p->config))) \
    X(cuLaunchHostFunc, OTHER, NONE, ON(p->hStream)) \
    X(cuGraphLaunch, GRAPH_LAUNCH, NONE, ON(p->hStream)) \
    X(cuMemcpy, COPY, NONE, BYTES(p->ByteCount)) \
    X(cuMemcpyAsync, COPY, NONE, BYTES(p->ByteCount), ON(p->hStream)) \
    X(cuMemcpyHtoD_v2, COPY, NONE, COPY(p->ByteCount, COPY_HTOD)) \
    X(cuMemcpyDtoH_v2, COPY, NONE, COPY(p->ByteCount, COPY_DTOH)) \
    X(cuMemcpyDtoD_v2, COPY, NONE, COPY(p->ByteCount, COPY_DTOD)) \
    X(cuMemcpyHtoDAsync_v2, COPY, NONE, COPY(p->ByteCount, COPY_HTOD), ON(p->hStream)) \
    X(cuMemcpyDtoHAsync_v2, COPY, NONE, COPY(p->ByteCount, COPY_DTOH), ON(p->hStream)) \
    X(cuMemcpyDtoDAsync_v2, COPY, NONE, COPY(p->ByteCount, COPY_DTOD), ON(p->hStream)) \
    X(cuMemcpyPeer, COPY, NONE, PEER_COPY(p->ByteCount)) \
    X(cuMemcpyPeerAsync, COPY, NONE, PEER_COPY(p->ByteCount), ON(p->hStream)) \
    X(cuMemcpy2D_v2, COPY, NONE, SHAPED_COPY(1)) \
    X(cuMemcpy2DUnaligned_v2, COPY, NONE, SHAPED_COPY(1)) \
    X(cuMemcpy2DAsync_v2, COPY, NONE, SHAPED_COPY(1), ON(p->hStream)) \
    X(cuMemcpy3D_v2, COPY, NONE, SHAPED_COPY(p->pCopy->Depth)) \
    X(cuMemcpy3DAsync_v2, COPY, NONE, SHAPED_COPY(p->pCopy->Depth), ON(p->hStream)) \
    X(cuMemcpy3DPeer, COPY, NONE, PEER_VOLUME) \
    X(cuMemcpy3DPeerAsync, COPY, NONE, PEER_VOLUME, ON(p->hStream)) \
    X(cuMemcpyBatchAsync, COPY, NONE, BYTES(sum_of_sizes(p->sizes, p->count)), ON(p->hStream)) \
    X(cuMemcpyBatchAsync_v2, COPY, NONE, BYTES(sum_of_sizes(p->sizes, p->count)), ON(p->hStream)) \
    X(cuMemsetD8_v2, MEMSET, NONE, BYTES(p->N)) \
    X(cuMemsetD16_v2, MEMSET, NONE, BYTES(2 * p->N)) \
    X(cuMemsetD32_v2, MEMSET, NONE, BYTES(4 * p->N)) \
    X(cuMemsetD8Async, MEMSET, NONE, BYTES(p->N), ON(p->hStream)) \
    X(cuMemsetD16Async, MEMSET, NONE, BYTES(2 * p->N), ON(p->hStream)) \
    X(cuMemsetD32Async, MEMSET, NONE, BYTES(4 * p->N), ON(p->hStream)) \
    X(cuMemsetD2D8_v2, MEMSET, NONE, BYTES(p->Width * p->Height)) \
    X(cuMemsetD2D16_v2, MEMSET, NONE, BYTES(2 * p->Width * p->Height)) \
    X(cuMemsetD2D32_v2, MEMSET, NONE, BYTES(4 * p->Width * p->Height)) \
    X(cuMemsetD2D8Async, MEMSET, NONE, BYTES(p->Width * p->Height), ON(p->hStream)) \
    X(cuMemsetD2D16Async, MEMSET, NONE, BYTES(2 * p->Width * p->Height), ON(p->hStream)) \
    X(cuMemsetD2D32Async, MEMSET, NONE, BYTES(4 * p->Width * p->Height), ON(p->hStream)) \
    X(cuMemAlloc_v2, ALLOCATE, NONE, BYTES(p->bytesize)) \
    X(cuMemAllocHost_v2, ALLOCATE, NONE, BYTES(p->bytesize)) \
    X(cuMemHostAlloc, ALLOCATE, NONE, BYTES(p->bytesize)) \
    X(cuMemAllocManaged, ALLOCATE, NONE, BYTES(p->bytesize)) \
    X(cuMemAllocPitch_v2, ALLOCATE, NONE, BYTES(p->WidthInBytes * p->Height)) \
    X(cuMemAllocAsync, ALLOCATE, NONE, BYTES(p->bytesize), ON(p->hStream)) \
    X(cuMemAllocFromPoolAsync, ALLOCATE, NONE, BYTES(p->bytesize), ON(p->hStream)) \
    X(cuMemCreate, ALLOCATE, NONE, BYTES(p->size)) \
    X(cuMemFreeAsync, FREE, NONE, ON(p->hStream)) \
    X(cuStreamSynchronize, SYNC, NONE, ON(p->hStream)) \
    X(cuStreamQuery, OTHER, NONE, ON(p->hStream)) \
    X(cuStreamDestroy_v2, OTHER, DESTROY_STREAM, ON(p->hStream)) \
    X(cuStreamWaitEvent, STREAM_WAIT, WAIT_FOR_EVENT, ON(p->hStream), EVENT(p->hEvent)) \
    X(cuEventSynchronize, SYNC, NONE, EVENT(p->hEvent)) \
    X(cuEventQuery, OTHER, NONE, EVENT(p->hEvent)) \
    X(cuEventDestroy_v2, OTHER, NONE, EVENT(p->hEvent)) \
    X(cuEventRecord, EVENT_RECORD, RECORD_EVENT, ON(p->hStream), EVENT(p->hEvent)) \
    X(cuEventRecordWithFlags, EVENT_RECORD, RECORD_EVENT, ON(p->hStream), EVENT(p->hEvent), EXTERNAL_IF(p->flags & CU_EVENT_RECORD_EXTERNAL))
// clang-format on

/* cuda.h renames many of these, but # and ## see a row's own spelling. */
#define DEFINE_ROW_READER(symbol, kind, role, ...) DEFINE_READER(read_##symbol, symbol##_params, __VA_ARGS__)
DRIVER_TABLE(DEFINE_ROW_READER)

#define ROW(symbol, call_kind, call_role, ...) \
    {.name = #symbol, .kind = CALL_##call_kind, .role = ROLE_##call_role, .read_arguments = read_##symbol},

const struct api *driver_api_find(const char *symbol)
{
    static const struct api apis[] = {DRIVER_TABLE(ROW)};
    for (size_t index = 0; index < COUNT_OF(apis); index++) {
        if (strcmp(apis[index].name, symbol) == 0)
            return &apis[index];
    }
    return NULL;
}
