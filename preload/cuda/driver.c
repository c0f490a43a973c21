#include "preload/cuda/driver.h"

#include "core/host_guard.h"
#include "core/loaded.h"
#include "preload/cuda/call_state.h"

#include <dlfcn.h>
#include <errno.h>
#include <fnmatch.h>
#include <sys/prctl.h>

struct driver driver;

static bool is_found;

static bool find_function(void *library, const char *name, void *function)
{
    void *address = dlsym(library, name);
    __atomic_store_n((void **)function, address, __ATOMIC_RELAXED);
    return address;
}

/* Looks again only when something has been loaded, since every zone may come this way. */
bool driver_find(void)
{
    static uint64_t loads_searched;
    if (__atomic_load_n(&is_found, __ATOMIC_ACQUIRE))
        return true;
    uint64_t loads = loader_count().loads;
    if (loads == __atomic_load_n(&loads_searched, __ATOMIC_RELAXED))
        return false;
    char path[PATH_MAX];
    if (loaded_object_find("*/libcuda.so*", 0, path)) {
        if (inside_signal_handler())
            return false;
        void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
#define FIND_FUNCTION(name) &&find_function(library, #name, (void *)&driver.name)
        if (library DRIVER_FUNCTIONS(FIND_FUNCTION) FIND_FUNCTION(cuProfilerStart) FIND_FUNCTION(cuProfilerStop)) {
            __atomic_store_n(&is_found, true, __ATOMIC_RELEASE);
            return true;
        }
        dlerror();
    }
    __atomic_store_n(&loads_searched, loads, __ATOMIC_RELAXED);
    return false;
}

/* The driver runs the program's host functions on threads of its own, which must not call it. */
static bool is_thread_of_driver(void)
{
    char name[16] = "";
    prctl(PR_GET_NAME, name);
    return fnmatch("cuda-EvtHandlr", name, 0) == 0 || fnmatch("cuda0????????*", name, 0) == 0;
}

/* While any thread captures in the global mode, CUDA refuses some calls and ruins the capture, unless relaxed. */
static void run_relaxed(void (*work)(void *), void *context)
{
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    bool is_exchanged = driver.cuThreadExchangeStreamCaptureMode(&mode) == CUDA_SUCCESS;
    work(context);
    if (is_exchanged)
        driver.cuThreadExchangeStreamCaptureMode(&mode);
}

bool driver_run(void (*work)(void *), void *context)
{
    if (!calls_begin_own())
        return false;
    int saved_errno = errno, count;
    bool may_call = driver_find() && !is_thread_of_driver() && !inside_signal_handler() &&
                    driver.cuDeviceGetCount(&count) == CUDA_SUCCESS;
    if (may_call && work)
        run_relaxed(work, context);
    errno = saved_errno;
    calls_end_own();
    return may_call;
}

bool driver_has_started(void)
{
    return driver_run(NULL, NULL);
}

static bool run_in_primary_context(CUdevice device, CUcontext current, void (*work)(void *), void *context)
{
    unsigned flags;
    int is_active;
    CUcontext primary;
    if (driver.cuDevicePrimaryCtxGetState(device, &flags, &is_active) != CUDA_SUCCESS || !is_active ||
        driver.cuDevicePrimaryCtxRetain(&primary, device) != CUDA_SUCCESS)
        return false;
    bool is_current = driver.cuCtxSetCurrent(primary) == CUDA_SUCCESS;
    if (is_current) {
        work(context);
        driver.cuCtxSetCurrent(current);
    }
    driver.cuDevicePrimaryCtxRelease_v2(device);
    return is_current;
}

bool driver_run_on_device(int device, void (*work)(void *), void *context)
{
    CUcontext current = NULL;
    CUdevice of_current, wanted = 0;
    if (driver.cuCtxGetCurrent(&current) != CUDA_SUCCESS ||
        (device >= 0 && driver.cuDeviceGet(&wanted, device) != CUDA_SUCCESS))
        return false;
    if (current && driver.cuCtxGetDevice(&of_current) == CUDA_SUCCESS && (device < 0 || of_current == wanted)) {
        work(context);
        return true;
    }
    return device >= 0 && run_in_primary_context(wanted, current, work, context);
}
