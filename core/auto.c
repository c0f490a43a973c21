#include "core/auto.h"

#include <fnmatch.h>
#include <string.h>

const char *auto_source_of(const char *path)
{
    const char *name = basename(path);
    if (strcmp(name, "libtorch_cpu.so") == 0)
        return "torch";
    /* Also libmpich.so, libmpi_cray.so and a wheel's libmpi-1a2b3c4d.so. */
    return fnmatch("libmpi[._-]*", name, 0) == 0 || fnmatch("libmpich*", name, 0) == 0 ? "mpi" : NULL;
}
