/* Stands in for shared cudart's functions. Each hook is exported only as a non-default version of its name, once for
 * each major version of cudart: programs linked against cudart bind to it, but dlsym() does not find it, so that CUDA
 * never looks present where it is not. */
#include "preload/cuda/calls.h"
#include "preload/cuda/forward.h"
#include "preload/cuda/kernel_names.h"
#include "preload/cuda/runtime_readers.h"

#define NO_RUNTIME cudaErrorInsufficientDriver

#define ROW(function, version, per_thread, kind, role, ...) RUNTIME_API(function, kind, role),
struct api runtime_apis[RUNTIME_API_COUNT] = {RUNTIME_TABLE(ROW)};

/* Exports `symbol` for one major version, and passes its calls to `body` along with cudart's own function. */
#define EXPORT_HOOK(symbol, major, body, is_per_thread, types)                                     \
    __asm__(".symver hook_" #major "_" #symbol ", " #symbol "@libcudart.so." #major);              \
    EXPORT cudaError_t hook_##major##_##symbol(PARAMETERS(types))                                  \
    {                                                                                              \
        static const struct hooked_symbol hooked = {#symbol, "libcudart.so." #major, __COUNTER__}; \
        void *target = forward_find(&hooked, __builtin_return_address(0));                         \
        return likely(target) ? body(target, is_per_thread EACH(AS_ARGUMENT, types)) : NO_RUNTIME; \
    }

#define EXPORT_HOOKS(symbol, ...) EXPORT_HOOK(symbol, 12, __VA_ARGS__) EXPORT_HOOK(symbol, 13, __VA_ARGS__)
#define EXPORT_ONLY(function, types)
#define EXPORT_ptsz(function, types) EXPORT_HOOKS(function##_ptsz, record_##function, true, types)
#define EXPORT_ptds(function, types) EXPORT_HOOKS(function##_ptds, record_##function, true, types)

#define DEFINE_HOOKS(function, version, per_thread, call_kind, call_role, types, ...)                                \
    __attribute__((noinline)) static cudaError_t record_##function(void *target,                                     \
                                                                   bool is_per_thread EACH(AS_PARAMETER, types))     \
    {                                                                                                                \
        cudaError_t (*forward)(PARAMETERS(types)) = (__typeof__(function) *)target;     /* checks the row's types */ \
        static const struct api constant = RUNTIME_API(function, call_kind, call_role); /* so that it is inlined */  \
        struct api_call call;                                                                                        \
        api_describe(&constant, is_per_thread, &(function##_##version##_params){ARGUMENTS(types)}, &call);           \
        bool is_recorded = call_enter_hook(&runtime_apis[API_##function], &call);                                    \
        cudaError_t result = forward(ARGUMENTS(types));                                                              \
        call_leave_hook(&call, is_recorded, result);                                                                 \
        return result;                                                                                               \
    }                                                                                                                \
    EXPORT_HOOKS(function, record_##function, false, types)                                                          \
    EXPORT_##per_thread(function, types)

cudaError_t cudaProfilerStart(void); /* pip ships their header apart */
cudaError_t cudaProfilerStop(void);

#pragma GCC diagnostic error "-Wincompatible-pointer-types"
RUNTIME_TABLE(DEFINE_HOOKS)

/* Other names for functions of the table. The first two are <<<>>> from CUDA 13 on. */
EXPORT_HOOKS(__cudaLaunchKernel, record_cudaLaunchKernel, false, LAUNCH_TYPES(cudaKernel_t))
EXPORT_HOOKS(__cudaLaunchKernel_ptsz, record_cudaLaunchKernel, true, LAUNCH_TYPES(cudaKernel_t))
EXPORT_HOOK(cudaGetDeviceProperties_v2, 12, record_cudaGetDeviceProperties, false, (struct cudaDeviceProp *, int))
EXPORT_HOOK(cudaEventElapsedTime_v2, 12, record_cudaEventElapsedTime, false, (float *, cudaEvent_t, cudaEvent_t))

/* The rest record nothing, but tell kernels' names. */

static cudaError_t get_kernel(void *target, bool unused, cudaKernel_t *kernel, const void *stub)
{
    (void)unused;
    cudaError_t result = ((__typeof__(cudaGetKernel) *)target)(kernel, stub);
    if (result == cudaSuccess)
        kernel_name_share(*kernel, stub);
    return result;
}

EXPORT_HOOKS(__cudaGetKernel, get_kernel, false, (cudaKernel_t *, const void *))
EXPORT_HOOKS(cudaGetKernel, get_kernel, false, (cudaKernel_t *, const void *))

/* The module, the host stub, the device function, its name, and six that nvcc leaves empty. */
#define REGISTER_TYPES (void **, const char *, char *, const char *, int, uint3 *, uint3 *, dim3 *, dim3 *, int *)

/* A module's constructor comes here before its other calls, so this is where a reused address is noticed. */
#define EXPORT_REGISTER_HOOK(major)                                                                                 \
    __asm__(".symver hook_" #major "_register, __cudaRegisterFunction@libcudart.so." #major);                       \
    EXPORT void hook_##major##_register(PARAMETERS(REGISTER_TYPES))                                                 \
    {                                                                                                               \
        static const struct hooked_symbol hooked = {"__cudaRegisterFunction", "libcudart.so." #major, __COUNTER__}; \
        forward_notice_unloads();                                                                                   \
        void (*forward)(PARAMETERS(REGISTER_TYPES)) = forward_find(&hooked, __builtin_return_address(0));           \
        kernel_name_add(argument_9, argument_7);                                                                    \
        if (forward)                                                                                                \
            forward(ARGUMENTS(REGISTER_TYPES));                                                                     \
    }

EXPORT_REGISTER_HOOK(12)
EXPORT_REGISTER_HOOK(13)

_Static_assert(__COUNTER__ <= FORWARD_CUDART_SLOTS, "each hook needs a slot");
