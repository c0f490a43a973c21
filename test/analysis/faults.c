/* The planted faults, on the CUDA test double. */
#include "test/analysis/faults.h"

#include "test/double/runtime/compiler_api.h"
#include "test/double/timing.h"

static const char stubs[2];

static void run_kernel(enum kernel_role role, cudaStream_t stream, uint64_t microseconds)
{
    struct fake_kernel_timing timing = {.duration_ns = microseconds * 1000};
    void *arguments[] = {&timing};
    TRY(cudaLaunchKernel(&stubs[role], (dim3){1, 1, 1}, (dim3){32, 1, 1}, arguments, 0, stream));
}

int main(int argc, char **argv)
{
    static char image[] = "fat binary",
                names[][32] = {[COMPUTE] = "integrate", [ALL_REDUCE] = "ncclDevKernel_AllReduce"};
    void **module = __cudaRegisterFatBinary(image);
    for (int role = COMPUTE; role <= ALL_REDUCE; role++)
        __cudaRegisterFunction(module, &stubs[role], names[role], names[role], -1, NULL, NULL, NULL, NULL, NULL);
    __cudaRegisterFatBinaryEnd(module);
    return run_fault(argc, argv);
}
