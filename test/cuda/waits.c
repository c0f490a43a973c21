/* Waits for the GPU in each kind of call that does. */
#include "test/double/programs/kernels.h"

static char host[16], *device;

__attribute__((noinline)) static void synchronise(void)
{
    CHECK(cudaDeviceSynchronize());
}

__attribute__((noinline)) static void download(void)
{
    CHECK(cudaMemcpy(host, device, sizeof host, cudaMemcpyDeviceToHost));
}

__attribute__((noinline)) static void download_to_pageable(void)
{
    CHECK(cudaMemcpyAsync(host, device, sizeof host, cudaMemcpyDeviceToHost, NULL));
}

int main(void)
{
    void (*const waits[])(void) = {synchronise, download, download_to_pageable};
    CHECK(cudaMalloc((void **)&device, sizeof host));
    for (size_t index = 0; index < sizeof waits / sizeof *waits; index++) {
        launch(SAXPY, NULL, 300 * MS);
        waits[index]();
    }
}
