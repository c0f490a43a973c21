/* Which shared libraries and functions are CUDA's, for call sites and samples. */
#pragma once

#include <stdbool.h>

enum library_owner {
    LIBRARY_OF_USER,
    LIBRARY_CUDA_CORE,    /* the runtime, the driver and CUPTI */
    LIBRARY_CUDA_TOOLKIT, /* cuBLAS and the like, which call the runtime on the user's behalf */
};

enum library_owner library_owner_of(const char *path);
/* Whether a function in a program's own file is the static cudart's. Programs name functions of their own like its
 * entry points too, so those count only with no source file to go by. */
bool function_is_of_static_cudart(const char *name, bool has_source_file);
