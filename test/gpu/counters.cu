// Frames with one kernel that memory bounds and one that arithmetic bounds. The test double knows them by their names,
// and takes their time from the first argument.
#include <cstdio>

#include <nvtx3/nvToolsExt.h>
#include <unistd.h>

#include "test/double/timing.h"

constexpr size_t COUNT = size_t(1) << 27; // two arrays of 512 MiB, far more than any cache
constexpr unsigned THREADS = 256, ROUNDS = 100000;
constexpr fake_kernel_timing ON_THE_DOUBLE{4000000, 0};

__global__ void saxpy(fake_kernel_timing, const float4 *x, float4 *y)
{
    size_t index = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
    float4 a = x[index], b = y[index];
    y[index] = make_float4(2 * a.x + b.x, 2 * a.y + b.y, 2 * a.z + b.z, 2 * a.w + b.w);
}

__global__ void integrate(fake_kernel_timing, float *out, float rate)
{
    float a = threadIdx.x, b = a + 1, c = a + 2, d = a + 3;
#pragma unroll 16
    for (unsigned round = 0; round < ROUNDS; round++)
        a = a * rate + 1, b = b * rate + 1, c = c * rate + 1, d = d * rate + 1;
    out[blockIdx.x * blockDim.x + threadIdx.x] = a + b + c + d;
}

int main()
{
    float *x, *y;
    if (cudaMalloc(&x, COUNT * sizeof *x) || cudaMalloc(&y, COUNT * sizeof *y))
        return 1;
    sleep(2); // counters start on another thread
    for (int frame = 0; frame < 100; frame++) {
        nvtxRangePushA("frame");
        saxpy<<<COUNT / 4 / THREADS, THREADS>>>(ON_THE_DOUBLE, (float4 *)x, (float4 *)y);
        integrate<<<2048, THREADS>>>(ON_THE_DOUBLE, y, 0.5f);
        cudaError_t error = cudaDeviceSynchronize();
        nvtxRangePop();
        if (error)
            return fprintf(stderr, "a frame gave %d\n", error), 1;
    }
}
