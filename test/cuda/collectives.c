/* Annotates and launches as NCCL does, on the test double: a communicator of four ranks, then ten steps. */
#include "test/double/programs/support.h"

#include <cuda.h>
#include <nvtx3/nvToolsExtPayload.h>

#define MB 1000000

static nvtxDomainHandle_t domain;
static CUfunction reduction, exchange, cast;

static uint64_t define(const char *second_field)
{
    const nvtxPayloadSchemaEntry_t fields[] = {{.type = NVTX_PAYLOAD_ENTRY_TYPE_UINT64, .name = "NCCL communicator ID"},
                                               {.type = NVTX_PAYLOAD_ENTRY_TYPE_SIZE, .name = second_field},
                                               {0}};
    nvtxPayloadSchemaAttr_t schema = {.fieldMask = NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES, .entries = fields};
    return nvtxPayloadSchemaRegister(domain, &schema);
}

static void push(const char *name, uint64_t bytes)
{
    static uint64_t schema;
    schema = schema ? schema : define("Message size [bytes]");
    uint64_t values[] = {0xc0ffee, bytes};
    nvtxPayloadData_t payload = {schema, sizeof values, values};
    nvtxDomainRangePushEx(domain, &(nvtxEventAttributes_t){
                                      NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE, .payloadType = NVTX_PAYLOAD_TYPE_EXT,
                                      .reserved0 = bytes != 0, .payload.ullValue = (uintptr_t)&payload,
                                      .messageType = NVTX_MESSAGE_TYPE_ASCII, .message.ascii = name});
}

static void launch(CUfunction kernel, uint64_t ns)
{
    CHECK(cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, NULL, (void *[]){&(struct fake_kernel_timing){ns}}, NULL));
}

static void call(const char *name, uint64_t bytes, CUfunction kernel, uint64_t ns)
{
    push(name, bytes);
    if (kernel)
        launch(kernel, ns);
    nvtxDomainRangePop(domain);
}

/* With an argument, each step also makes a megabyte of records. */
int main(int argc, char **argv)
{
    CUcontext context;
    CUmodule module;
    CHECK(cuInit(0));
    CHECK(cuDevicePrimaryCtxRetain(&context, 0));
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuModuleLoadData(&module, "image"));
    CHECK(cuModuleGetFunction(&reduction, module, "ncclDevKernel_AllReduce_Sum_f32_RING_LL"));
    CHECK(cuModuleGetFunction(&exchange, module, "ncclDevKernel_SendRecv"));
    CHECK(cuModuleGetFunction(&cast, module, "cast"));

    domain = nvtxDomainCreateA("NCCL");
    push("ncclCommInitRank", 0);
    uint64_t communicator[] = {0xc0ffee, 4};
    nvtxRangePopPayload(domain, &(nvtxPayloadData_t){define("No. of ranks"), sizeof communicator, communicator}, 1);
    for (int step = 0; step < 10; step++) {
        RANGE("step") {
            push("ncclAllReduce", 8 * MB);
            launch(cast, 50 * US);
            launch(reduction, 400 * US);
            nvtxDomainRangePop(domain);
            call("ncclGroupStart", 0, NULL, 0);
            call("ncclSend", 3 * MB, NULL, 0);
            call("ncclRecv", 1 * MB, NULL, 0);
            call("ncclGroupEnd", 0, exchange, 200 * US);
            call("ncclAllGather", 2 * MB, NULL, 0); /* as when it fails */
            launch(reduction, 70 * US);
            CHECK(cuCtxSynchronize());
            for (int mark = 0; argc > 1 && mark < 60000; mark++)
                nvtxMarkA("padding");
        }
    }
}
