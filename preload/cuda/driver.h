/* zprof's own calls to the CUDA driver, if the program has loaded and started it. */
#pragma once

#include "core/base.h"

#include <cuda.h>

#define DRIVER_FUNCTIONS(X)              \
    X(cuDeviceGetCount)                  \
    X(cuDeviceGet)                       \
    X(cuDeviceGetUuid_v2)                \
    X(cuDeviceGetName)                   \
    X(cuDeviceGetAttribute)              \
    X(cuDeviceTotalMem_v2)               \
    X(cuDevicePrimaryCtxGetState)        \
    X(cuDevicePrimaryCtxRetain)          \
    X(cuDevicePrimaryCtxRelease_v2)      \
    X(cuCtxGetCurrent)                   \
    X(cuCtxSetCurrent)                   \
    X(cuCtxGetDevice)                    \
    X(cuCtxSynchronize)                  \
    X(cuStreamSynchronize)               \
    X(cuStreamIsCapturing)               \
    X(cuStreamGetCtx)                    \
    X(cuThreadExchangeStreamCaptureMode) \
    X(cuMemGetInfo_v2)

#define DECLARE_DRIVER_FUNCTION(name) __typeof__(name) *(name);

struct driver {
    DRIVER_FUNCTIONS(DECLARE_DRIVER_FUNCTION)
    CUresult (*cuProfilerStart)(void);
    CUresult (*cuProfilerStop)(void);
};

extern HIDDEN struct driver driver;

#define CURRENT_DEVICE (-1)

/* Fills in `driver`, if the program has loaded one. For zprof's own threads, which may then just call it. */
bool driver_find(void);
bool driver_has_started(void);
/* Runs `work`, whose calls are not recorded, if CUDA has started and this thread may call it. Keeps errno. */
bool driver_run(void (*work)(void *), void *context);
/* Inside driver_run(): runs `work` in the current context if that is the device's, or else in the device's primary
 * context if the program has made it. Returns whether it ran. */
bool driver_run_on_device(int device, void (*work)(void *), void *context);
