/* Kernels, and the code that nvcc would generate to register and launch them. */
#pragma once

#include "test/double/programs/support.h"
#include "test/double/runtime/compiler_api.h"

enum kernel { SAXPY, REDUCE, INTEGRATE, KERNEL_COUNT };

#define LAUNCH_GRID ((dim3){4, 2, 1})
#define LAUNCH_BLOCK ((dim3){128, 1, 1})
#define LAUNCH_SHARED_BYTES 256

/* The host address by which cudaLaunchKernel knows the kernel. */
const void *kernel_stub(enum kernel kernel);

/* kernel<<<LAUNCH_GRID, LAUNCH_BLOCK, LAUNCH_SHARED_BYTES, stream>>>(timing), then a check of the last error. */
void launch_timed(enum kernel kernel, cudaStream_t stream, struct fake_kernel_timing timing);
void launch(enum kernel kernel, cudaStream_t stream, uint64_t duration_ns);
