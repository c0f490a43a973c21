/* Calls NVIDIA's own cudart with every shape of argument, and prints each result and errno. Without a GPU all fail. */
#include <cuda_runtime_api.h>
#include <errno.h>
#include <stdio.h>

#define TRY(call)                                           \
    do {                                                    \
        errno = EDOM;                                       \
        int result = (call);                                \
        printf("%s: %d, errno %d\n", #call, result, errno); \
    } while (0)

int main(void)
{
    static char host[4096];
    void *device = NULL;
    int count;
    struct cudaDeviceProp properties;
    struct cudaPitchedPtr pitched = {host, 64, 8, 4};
    struct cudaMemcpy3DParms volume = {
        .srcPtr = pitched, .dstPtr = pitched, .extent = {8, 4, 2}, .kind = cudaMemcpyHostToHost};
    cudaLaunchConfig_t config = {.gridDim = {7, 8, 9}, .blockDim = {1, 2, 3}, .dynamicSmemBytes = 48};

    TRY(cudaGetDeviceCount(&count));
    TRY(cudaGetDeviceProperties(&properties, 0));
    TRY(cudaMalloc(&device, 4096));
    TRY(cudaMemcpy(device, host, 100, cudaMemcpyHostToDevice));
    TRY(cudaMemcpyAsync(host, device, 200, cudaMemcpyDeviceToHost, NULL));
    TRY(cudaMemcpy2D(device, 64, host, 64, 30, 10, cudaMemcpyHostToDevice));
    TRY(cudaMemcpy3D(&volume));
    TRY(cudaMemcpy3DAsync(NULL, NULL));
    TRY(cudaMemset3D(pitched, 0, (struct cudaExtent){5, 6, 7}));
    TRY(cudaLaunchKernel(host, (dim3){1, 2, 3}, (dim3){4, 5, 6}, NULL, 16, NULL));
    TRY(cudaLaunchKernelExC(&config, host, NULL));
    TRY(cudaStreamSynchronize(NULL));
    TRY(cudaFree(device));
    TRY(cudaGetLastError());
    return 0;
}
