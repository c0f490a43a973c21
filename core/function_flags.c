#include "core/function_flags.h"

#include "core/meanings.h"
#include "core/samples.h"

bool module_is_of_system(const char *name, const char *path)
{
    return name_means(name, MEANS_SYSTEM_LIBRARY) || name_means(name, MEANS_OPENMP) ||
           name_means(name, MEANS_CUDA_CORE) || name_means(path, MEANS_PYTHON_STANDARD);
}

uint32_t function_flags_of(const char *symbol, const char *file, const char *module_path, bool is_in_system_module)
{
    if (is_in_system_module || function_is_of_static_cudart(symbol, file) || name_means(symbol, MEANS_THREAD_START) ||
        name_means(file, MEANS_SYSTEM_HEADER))
        return FUNCTION_IS_SYSTEM;
    bool is_installed = name_means(module_path, MEANS_INSTALLED) ||
                        name_means(file ?: module_path, file ? MEANS_INSTALLED : MEANS_LIBRARY_FOLDER);
    return is_installed ? FUNCTION_IS_INSTALLED : 0;
}
