/* Stands in for NVIDIA's ovphysx in one respect: with OVPHYSX_PROFILER=trace it writes a file of its own. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

__attribute__((destructor)) static void write_own_trace(void)
{
    const char *backend = getenv("OVPHYSX_PROFILER"), *path = getenv("OVPHYSX_PROFILER_OUTPUT");
    FILE *file = backend && path && strcmp(backend, "trace") == 0 ? fopen(path, "w") : NULL;
    if (file) {
        fputs("[]", file);
        fclose(file);
    }
}
