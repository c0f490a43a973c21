/* A kernel of 6 ms runs again and again, before and after a time without CUDA calls. A child is forked at the end. */
#include "test/double/programs/kernels.h"

#include <sys/wait.h>
#include <unistd.h>

static void repeat(enum kernel kernel, int count)
{
    for (; count; count--) {
        launch(kernel, NULL, 6 * MS);
        CHECK(cudaDeviceSynchronize());
    }
}

int main(void)
{
    repeat(SAXPY, 40);
    sleep(3);
    repeat(INTEGRATE, 40);
    if (fork() == 0)
        RANGE("child") usleep(1);
    wait(NULL);
}
