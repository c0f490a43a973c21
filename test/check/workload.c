/* Frames that drive the CUDA test double. With an argument, each has one more synchronisation. */
#include "test/double/programs/kernels.h"

#include <zprof.h>

#define FRAMES 20

int main(int count, char **arguments)
{
    (void)arguments;
    static char keys[800];
    void *on_device;
    CHECK(cudaMalloc(&on_device, sizeof keys));
    for (int frame = 0; frame < FRAMES; frame++) {
        zprof_root_begin("step");
        {
            ZPROF_ZONE("submit");
            CHECK(cudaMemcpyAsync(on_device, keys, sizeof keys, cudaMemcpyHostToDevice, NULL));
            launch(INTEGRATE, NULL, 20 * US);
            if (count > 1)
                CHECK(cudaStreamSynchronize(NULL));
        }
        CHECK(cudaDeviceSynchronize());
        zprof_zone_end();
    }
    CHECK(cudaFree(on_device));
    return 0;
}
