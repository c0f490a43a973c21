// The launch() of test/double/programs/kernels.h with a real kernel, so that a program of the double's runs on a GPU.
#include "test/double/timing.h"

#include <cstdio>
#include <cstdlib>

__global__ void saxpy(fake_kernel_timing timing)
{
    uint64_t begin, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(begin));
    do
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    while (now - begin < timing.duration_ns);
}

extern "C" void launch(int, cudaStream_t stream, uint64_t duration_ns)
{
    saxpy<<<1, 32, 0, stream>>>(fake_kernel_timing{duration_ns, 0});
    if (cudaError_t error = cudaGetLastError()) {
        fprintf(stderr, "a launch gave %d\n", error);
        exit(1);
    }
}
