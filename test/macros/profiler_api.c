/* Stands in for a statically linked cudart's profiler control, and prints each call. */
#include <stdio.h>
#include <unistd.h>

__attribute__((visibility("hidden"))) int cudaProfilerStart(void)
{
    dprintf(STDOUT_FILENO, "cudaProfilerStart\n");
    return 0;
}

__attribute__((visibility("hidden"))) int cudaProfilerStop(void)
{
    dprintf(STDOUT_FILENO, "cudaProfilerStop\n");
    return 0;
}
