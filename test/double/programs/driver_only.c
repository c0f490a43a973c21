/* Scenarios that call only the driver, as Triton does. */
#include "test/double/programs/support.h"

#include <cuda.h>

static char pageable[MIB];

static CUfunction load_kernel(const char *name)
{
    CUmodule module;
    CUfunction function;
    CHECK(cuModuleLoadData(&module, "image"));
    CHECK(cuModuleGetFunction(&function, module, name));
    return function;
}

static void launch(CUfunction function, CUstream stream, uint64_t duration_ns)
{
    struct fake_kernel_timing timing = {.duration_ns = duration_ns};
    void *arguments[] = {&timing};
    CHECK(cuLaunchKernel(function, 4, 2, 1, 128, 1, 1, 256, stream, arguments, NULL));
}

static void launch_extended(CUfunction function, CUstream stream, uint64_t duration_ns)
{
    struct fake_kernel_timing timing = {.duration_ns = duration_ns};
    void *arguments[] = {&timing};
    CUlaunchConfig config = {4, 2, 1, 128, 1, 1, 256, stream, NULL, 0};
    CHECK(cuLaunchKernelEx(&config, function, arguments, NULL));
}

static void use_primary_context(void)
{
    CUcontext context;
    CHECK(cuInit(0));
    CHECK(cuDevicePrimaryCtxRetain(&context, 0));
    CHECK(cuCtxSetCurrent(context));
}

/* The same GPU work and ranges as the runtime's basic scenario. */
static void scenario_basic(const char *unused)
{
    CUdeviceptr data;
    use_primary_context();
    CUfunction saxpy = load_kernel("_Z5saxpyifPfS_");
    CUfunction reduce = load_kernel("_Z6reduceIfLi256EEvPKT_PS0_");
    CUfunction integrate = load_kernel("_ZN7physics9integrateEPNS_4BodyEf");
    CHECK(cuMemAlloc(&data, MIB));
    RANGE("upload") {
        CHECK(cuMemsetD8(data, 0, MIB));
        CHECK(cuMemcpyHtoD(data, pageable, MIB));
    }
    for (int step = 0; step < 5; step++) {
        RANGE("step") {
            launch(saxpy, NULL, 100 * US);
            RANGE("solve") {
                launch(integrate, NULL, 200 * US);
                launch_extended(reduce, NULL, 50 * US);
            }
        }
    }
    CHECK(cuCtxSynchronize());
    RANGE("download")
        CHECK(cuMemcpyDtoH(pageable, data, 4 * KIB));
    CHECK(cuMemFree(data));
}

/* Two contexts on one device, each with a stream whose id is 13, busy at the same time. */
static void scenario_contexts(const char *unused)
{
    const char *ranges[] = {"first", "second"};
    CUcontext contexts[2];
    CHECK(cuInit(0));
    for (int i = 0; i < 2; i++) {
        CUstream stream;
        CHECK(cuCtxCreate(&contexts[i], NULL, 0, 0));
        CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
        CUfunction kernel = load_kernel("triton_poi_fused_add_0");
        RANGE(ranges[i])
            for (int j = 0; j < 4; j++)
                launch(kernel, stream, (i + 1) * MS);
    }
    for (int i = 0; i < 2; i++)
        CHECK(cuCtxDestroy(contexts[i]));
}

/* A graph with every kind of node. */
static void scenario_graph(const char *unused)
{
    CUstream stream;
    CUdeviceptr data;
    CUgraph graph;
    CUgraphExec executable;
    void *pinned;
    use_primary_context();
    CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    CHECK(cuMemAlloc(&data, MIB));
    CHECK(cuMemAllocHost(&pinned, MIB));
    CUfunction kernel = load_kernel("triton_poi_fused_add_0");
    CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    RANGE("capture") {
        CHECK(cuMemsetD8Async(data, 0, 16 * KIB, stream));
        launch(kernel, stream, 10 * US);
        CHECK(cuMemcpyDtoHAsync(pinned, data, 16 * KIB, stream));
    }
    CHECK(cuStreamEndCapture(stream, &graph));
    CHECK(cuGraphInstantiate(&executable, graph, 0));
    for (int i = 0; i < 10; i++)
        RANGE("replay")
            CHECK(cuGraphLaunch(executable, stream));
    CHECK(cuStreamSynchronize(stream));
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"basic", scenario_basic}, {"contexts", scenario_contexts}, {"graph", scenario_graph}, {0}};
    return run_named_scenario(scenarios, argc, argv);
}
