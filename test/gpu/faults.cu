// The planted faults, on a real GPU. The kernels only take time; the second stands in for NCCL's by its name.
#include "test/analysis/faults.h"

#include "test/double/timing.h"

__device__ static void take_time(uint64_t duration_ns)
{
    uint64_t begin, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(begin));
    do
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    while (now - begin < duration_ns);
}

__global__ void integrate(fake_kernel_timing timing)
{
    take_time(timing.duration_ns);
}

__global__ void ncclDevKernel_AllReduce(fake_kernel_timing timing)
{
    take_time(timing.duration_ns);
}

static void run_kernel(enum kernel_role role, cudaStream_t stream, uint64_t microseconds)
{
    fake_kernel_timing timing{microseconds * 1000, 0};
    if (role == COMPUTE)
        integrate<<<1, 32, 0, stream>>>(timing);
    else
        ncclDevKernel_AllReduce<<<1, 32, 0, stream>>>(timing);
    TRY(cudaGetLastError());
}

int main(int argc, char **argv)
{
    return run_fault(argc, argv);
}
