#include "preload/nvtx/names.h"

#include "core/containers.h"
#include "core/write/names.h"
#include "preload/cuda/call_state.h"
#include "preload/cuda/cupti_functions.h"
#include "preload/cuda/driver.h"
#include "preload/nvtx/text.h"

#include <nvtx3/nvToolsExtCuda.h>
#include <nvtx3/nvToolsExtCudaRt.h>

struct stream_name {
    CUstream stream;
    name_id name;
};

/* GPU records know a stream by CUPTI's ids for it and its context. */
static void store_stream_name(void *argument)
{
    const struct stream_name *named = argument;
    CUcontext context;
    uint32_t context_id, stream_id;
    if (driver.cuStreamGetCtx(named->stream, &context) == CUDA_SUCCESS &&
        cupti.GetContextId(context, &context_id) == CUPTI_SUCCESS &&
        cupti.GetStreamIdEx(context, named->stream, false, &stream_id) == CUPTI_SUCCESS)
        fact_set_name(FACT_STREAM_NAME, key_of_pair(context_id, stream_id), named->name);
}

static void name_stream_by_id(CUstream stream, name_id name)
{
    if (__atomic_load_n(&calls_have_callbacks, __ATOMIC_ACQUIRE))
        driver_run(store_stream_name, &(struct stream_name){stream, name});
}

static void name_stream(CUstream stream, const char *name)
{
    name_stream_by_id(stream, name_of_text(name));
}

static void name_stream_wide(CUstream stream, const wchar_t *name)
{
    struct narrowed buffer;
    name_stream(stream, narrow(name, &buffer));
}

static void name_device(int device, const char *name)
{
    fact_set(FACT_DEVICE_NAME, (uint32_t)device, name);
}

static void name_device_wide(int device, const wchar_t *name)
{
    struct narrowed buffer;
    name_device(device, narrow(name, &buffer));
}

void nvtx_names_take_resource(const nvtxResourceAttributes_t *resource, name_id name)
{
    int type = resource->identifierType;
    if (type == NVTX_RESOURCE_TYPE_CUDA_DEVICE || type == NVTX_RESOURCE_TYPE_CUDART_DEVICE)
        fact_set_name(FACT_DEVICE_NAME, (uint32_t)resource->identifier.ullValue, name);
    else if (type == NVTX_RESOURCE_TYPE_CUDA_STREAM || type == NVTX_RESOURCE_TYPE_CUDART_STREAM)
        name_stream_by_id((CUstream)resource->identifier.pValue, name);
}

void nvtx_names_fill_modules(const NvtxExportTableCallbacks *callbacks)
{
    static const NvtxFunctionPointer of_driver[] = {
        [NVTX_CBID_CUDA_NameCuDeviceA] = (NvtxFunctionPointer)name_device,
        [NVTX_CBID_CUDA_NameCuDeviceW] = (NvtxFunctionPointer)name_device_wide,
        [NVTX_CBID_CUDA_NameCuStreamA] = (NvtxFunctionPointer)name_stream,
        [NVTX_CBID_CUDA_NameCuStreamW] = (NvtxFunctionPointer)name_stream_wide,
    };
    static const NvtxFunctionPointer of_runtime[] = {
        [NVTX_CBID_CUDART_NameCudaDeviceA] = (NvtxFunctionPointer)name_device,
        [NVTX_CBID_CUDART_NameCudaDeviceW] = (NvtxFunctionPointer)name_device_wide,
        [NVTX_CBID_CUDART_NameCudaStreamA] = (NvtxFunctionPointer)name_stream,
        [NVTX_CBID_CUDART_NameCudaStreamW] = (NvtxFunctionPointer)name_stream_wide,
    };
    nvtx_fill_module(callbacks, NVTX_CB_MODULE_CUDA, of_driver, COUNT_OF(of_driver));
    nvtx_fill_module(callbacks, NVTX_CB_MODULE_CUDART, of_runtime, COUNT_OF(of_runtime));
}
