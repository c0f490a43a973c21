/* Which shared libraries are CUDA's, for call sites. */
#pragma once

enum library_owner {
    LIBRARY_OF_USER,
    LIBRARY_CUDA_CORE,    /* the runtime, the driver and CUPTI */
    LIBRARY_CUDA_TOOLKIT, /* cuBLAS and the like, which call the runtime on the user's behalf */
};

enum library_owner library_owner_of(const char *path);
