#include "test/double/programs/kernels.h"

#include <stdatomic.h>

static const char *const mangled_names[KERNEL_COUNT] = {
    [SAXPY] = "_Z5saxpyifPfS_",
    [REDUCE] = "_Z6reduceIfLi256EEvPKT_PS0_",
    [INTEGRATE] = "_ZN7physics9integrateEPNS_4BodyEf",
};

static const char stubs[KERNEL_COUNT];
static void **module;

const void *kernel_stub(enum kernel kernel)
{
    return &stubs[kernel];
}

static void unregister_kernels(void)
{
    __cudaUnregisterFatBinary(module);
}

__attribute__((constructor)) static void register_kernels(void)
{
    static char image[] = "fat binary";
    module = __cudaRegisterFatBinary(image);
    for (enum kernel kernel = 0; kernel < KERNEL_COUNT; kernel++) {
        const char *name = mangled_names[kernel];
        __cudaRegisterFunction(module, kernel_stub(kernel), (char *)name, name, -1, NULL, NULL, NULL, NULL, NULL);
    }
    __cudaRegisterFatBinaryEnd(module);
    atexit(unregister_kernels);
}

static void run_stub(enum kernel kernel, void **arguments)
{
    dim3 grid, block;
    size_t shared_bytes;
    cudaStream_t stream;
#ifdef __NV_LEGACY_LAUNCH
    CHECK(__cudaPopCallConfiguration(&grid, &block, &shared_bytes, &stream));
    cudaLaunchKernel(kernel_stub(kernel), grid, block, arguments, shared_bytes, stream);
#else
    static _Atomic(cudaKernel_t) handles[KERNEL_COUNT];
    cudaKernel_t handle = handles[kernel];
    if (!handle) {
        CHECK(__cudaGetKernel(&handle, kernel_stub(kernel)));
        handles[kernel] = handle;
    }
    CHECK(__cudaPopCallConfiguration(&grid, &block, &shared_bytes, &stream));
    __cudaLaunchKernel(handle, grid, block, arguments, shared_bytes, stream);
#endif
}

void launch_timed(enum kernel kernel, cudaStream_t stream, struct fake_kernel_timing timing)
{
    void *arguments[] = {&timing};
    CHECK(__cudaPushCallConfiguration(LAUNCH_GRID, LAUNCH_BLOCK, LAUNCH_SHARED_BYTES, stream));
    run_stub(kernel, arguments);
    CHECK(cudaGetLastError());
}

void launch(enum kernel kernel, cudaStream_t stream, uint64_t duration_ns)
{
    launch_timed(kernel, stream, (struct fake_kernel_timing){.duration_ns = duration_ns});
}
