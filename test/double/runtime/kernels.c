/* What nvcc's generated code calls to register kernels and to pass a <<<>>> configuration to a host stub. */
#include "test/double/runtime/runtime.h"

#include <stdatomic.h>

struct CUkern_st {
    struct CUkern_st *next;
    const void *host_stub;
    const char *name;
    void **module;
    _Atomic(CUfunction) function;
};

static _Atomic(cudaKernel_t) kernels;
static _Thread_local cudaLaunchConfig_t pushed;

static cudaKernel_t kernel_find(const void *key)
{
    for (cudaKernel_t kernel = kernels; kernel; kernel = kernel->next)
        if (kernel == key || (key && kernel->host_stub == key))
            return kernel;
    return NULL;
}

const char *kernel_name(const void *key)
{
    cudaKernel_t kernel = kernel_find(key);
    return kernel ? kernel->name : NULL;
}

cudaError_t kernel_function(const void *key, CUfunction *function)
{
    cudaKernel_t kernel = kernel_find(key);
    if (!kernel)
        return cudaErrorInvalidDeviceFunction;
    *function = kernel->function;
    if (*function)
        return cudaSuccess;
    cudaError_t result = DRIVER(cuModuleGetFunction, function, (CUmodule)kernel->module, kernel->name);
    kernel->function = *function;
    return result;
}

void **__cudaRegisterFatBinary(void *image)
{
    void **module = fake_allocate(sizeof *module);
    *module = image;
    return module;
}

void __cudaRegisterFatBinaryEnd(void **module)
{
    (void)module;
}

char __cudaInitModule(void **module)
{
    return module != NULL;
}

void __cudaUnregisterFatBinary(void **module)
{
    for (cudaKernel_t kernel = kernels; kernel; kernel = kernel->next)
        if (kernel->module == module)
            kernel->host_stub = NULL;
}

void __cudaRegisterFunction(void **module, const char *host_stub, char *device_function, const char *name,
                            int thread_limit, uint3 *thread, uint3 *block, dim3 *block_size, dim3 *grid_size,
                            int *warp_size)
{
    (void)device_function, (void)thread_limit, (void)thread, (void)block;
    (void)block_size, (void)grid_size, (void)warp_size;
    cudaKernel_t kernel = fake_allocate(sizeof *kernel);
    *kernel = (struct CUkern_st){.next = kernels, .host_stub = host_stub, .name = name, .module = module};
    while (!atomic_compare_exchange_weak(&kernels, &kernel->next, kernel))
        continue;
}

/* CUDA 13 gave these calls callback ids, so a client that enables the whole domain hears them at every launch. */
#if FAKE_MAJOR >= 13
#define COMPILER_CALL(function, action) RUNTIME_BODY(function, v13000, NEEDS_NOTHING, action)
#else
#define COMPILER_CALL(function, action) return (action)
#endif

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes, cudaStream_t stream)
{
    cudaLaunchConfig_t config = {
        .gridDim = grid, .blockDim = block, .dynamicSmemBytes = shared_bytes, .stream = stream};
    COMPILER_CALL(__cudaPushCallConfiguration, STORE(&pushed, config));
}

cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared_bytes, void *stream)
{
    *grid = pushed.gridDim;
    *block = pushed.blockDim;
    *shared_bytes = pushed.dynamicSmemBytes;
    COMPILER_CALL(__cudaPopCallConfiguration, STORE((cudaStream_t *)stream, pushed.stream));
}

cudaError_t __cudaGetKernel(cudaKernel_t *kernel, const void *host_stub)
{
    *kernel = kernel_find(host_stub);
    COMPILER_CALL(__cudaGetKernel, *kernel ? cudaSuccess : cudaErrorInvalidDeviceFunction);
}
