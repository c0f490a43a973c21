/* The runtime's lazy start, and each thread's device and last error. */
#include "test/double/runtime/runtime.h"

#include <dlfcn.h>
#include <pthread.h>

static void *driver;
static const struct fake_bridge *bridge;
static _Thread_local int thread_device;
static _Thread_local cudaError_t last_error;

static void open_driver(void)
{
    driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    bridge = driver ? dlsym(driver, FAKE_BRIDGE_SYMBOL) : NULL;
}

void *runtime_driver_symbol(const char *name)
{
    void *symbol = dlsym(driver, name);
    if (!symbol)
        fake_abort("the driver lacks %s", name);
    return symbol;
}

int runtime_device(void)
{
    struct fake_place place;
    return bridge->context_place(bridge->live_context(), &place) ? thread_device : (int)place.device;
}

cudaError_t runtime_select_device(int device)
{
    CUcontext context;
    cudaError_t result = DRIVER(cuDevicePrimaryCtxRetain, &context, device);
    if (result)
        return result;
    thread_device = device;
    return DRIVER(cuCtxSetCurrent, context);
}

cudaError_t runtime_begin(struct fake_call *call, enum runtime_need need)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_driver);
    if (!bridge)
        return need == NEEDS_NOTHING ? cudaSuccess : cudaErrorInsufficientDriver;

    call->starts_cuda = need != NEEDS_NOTHING;
    bool is_first = call->starts_cuda && !bridge->has_started();
    cudaError_t result = (cudaError_t)bridge->call_begin(call);
    if (need == NEEDS_NOTHING)
        return cudaSuccess;
    if (!result && is_first)
        result = DRIVER(cuInit, 0);
    if (!result && need == NEEDS_CONTEXT && !bridge->live_context())
        result = runtime_select_device(thread_device);
    return result;
}

cudaError_t runtime_end(struct fake_call *call, cudaError_t result)
{
    if (bridge)
        bridge->call_end(call, result);
    if (result && result != cudaErrorNotReady && call->starts_cuda)
        last_error = result;
    return result;
}

cudaError_t runtime_take_error(bool clear)
{
    cudaError_t error = last_error;
    if (clear)
        last_error = cudaSuccess;
    return error;
}
