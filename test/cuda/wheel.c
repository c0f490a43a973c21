/* Stands for a Python extension that brings its own cudart. Each copy of that knows only its own kernels and errors. */
#include "test/double/programs/kernels.h"

int wheel_launch(void)
{
    launch(SAXPY, NULL, 100 * US);
    CHECK(cudaDeviceSynchronize());
    return 0;
}

int wheel_fail(void)
{
    void *address;
    return cudaMalloc(&address, MIB * MIB) != cudaErrorMemoryAllocation;
}

int wheel_last_error(void)
{
    return cudaGetLastError();
}
