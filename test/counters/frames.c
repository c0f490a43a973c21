/* Frames on the test double with a kernel of each character, and one that is too short for any counter. The argument
 * is the device. */
#include "test/double/programs/kernels.h"

#include <unistd.h>

int main(int argc, char **argv)
{
    CHECK(cudaSetDevice(argc > 1 ? atoi(argv[1]) : 0));
    CHECK(cudaFree(NULL));
    usleep(200000); /* counters start on another thread */
    for (int frame = 0; frame < 20; frame++) {
        RANGE("frame")
        {
            RANGE("move") launch(SAXPY, NULL, 6 * MS);
            RANGE("solve") launch(INTEGRATE, NULL, 12 * MS);
            RANGE("check") launch(REDUCE, NULL, argc > 2 ? 2 * MS : 30 * US);
            CHECK(cudaDeviceSynchronize());
        }
    }
}
