#include "core/cuda_libraries.h"

#include "core/base.h"

#include <fnmatch.h>
#include <string.h>

enum library_owner library_owner_of(const char *path)
{
    /* Python wheels carry copies with a hash in the name, such as libcudart-1a2b3c4d.so.12. */
    static const struct {
        const char *pattern;
        enum library_owner owner;
    } libraries[] = {
        {"libcuda.so*", LIBRARY_CUDA_CORE},       {"libcudart[.-]*", LIBRARY_CUDA_CORE},
        {"libcupti[.-]*", LIBRARY_CUDA_CORE},     {"libcublas*", LIBRARY_CUDA_TOOLKIT},
        {"libcudnn*", LIBRARY_CUDA_TOOLKIT},      {"libcufft*", LIBRARY_CUDA_TOOLKIT},
        {"libcurand[.-]*", LIBRARY_CUDA_TOOLKIT}, {"libcusolver*", LIBRARY_CUDA_TOOLKIT},
        {"libcusparse*", LIBRARY_CUDA_TOOLKIT},   {"libnccl[.-]*", LIBRARY_CUDA_TOOLKIT},
    };
    for (size_t index = 0; index < COUNT_OF(libraries); index++) {
        if (fnmatch(libraries[index].pattern, basename(path), 0) == 0)
            return libraries[index].owner;
    }
    return LIBRARY_OF_USER;
}

bool function_is_of_static_cudart(const char *name, bool has_source_file)
{
    return fnmatch("libcudart_static_*", name, 0) == 0 ||
           (!has_source_file && (fnmatch("cuda[[:upper:]]*", name, 0) == 0 || fnmatch("__cuda*", name, 0) == 0));
}
