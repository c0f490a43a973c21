/* What the C ABI asks of the devices: synchronisation, their description, and the profiler's start and stop. */
#include "core/log.h"
#include "core/settings.h"
#include "preload/cuda/call_state.h"
#include "preload/cuda/captures.h"
#include "preload/cuda/driver.h"
#include "preload/cuda/gpu.h"
#include "preload/process/exported.h"
#include "preload/process/mode.h"

#include <errno.h>
#include <jansson.h>

/* The question fails, harmlessly, for the legacy stream while a blocking stream is being captured. */
static void sync_stream_unless_captured(void *stream)
{
    CUstreamCaptureStatus status;
    if (driver.cuStreamIsCapturing(stream, &status) == CUDA_SUCCESS && status == CU_STREAM_CAPTURE_STATUS_NONE)
        driver.cuStreamSynchronize(stream);
}

/* Only CUPTI sees every capture. Without it, the legacy stream is the most that can be asked about first. */
static void sync_current_context(void *unused)
{
    (void)unused;
    if (!captures_hold_off())
        return;
    if (__atomic_load_n(&calls_have_callbacks, __ATOMIC_RELAXED)) {
        driver.cuCtxSynchronize();
    } else {
        static bool has_said;
        if (!__atomic_exchange_n(&has_said, true, __ATOMIC_RELAXED))
            log_info("without CUPTI, synchronisation leaves out streams made with cudaStreamNonBlocking");
        sync_stream_unless_captured(CU_STREAM_LEGACY);
    }
    captures_allow();
}

static void sync_device(void *device)
{
    driver_run_on_device(*(const int *)device, sync_current_context, NULL);
}

void zprof_device_sync(int device)
{
    driver_run(sync_device, &device);
}

void gpu_sync_at_zone_edge(void)
{
    zprof_device_sync(CURRENT_DEVICE);
}

static void sync_stream(void *stream)
{
    if (captures_hold_off()) {
        sync_stream_unless_captured(stream);
        captures_allow();
    }
}

void zprof_stream_sync_pretty(void *stream)
{
    if (session_mode() & (MODE_RECORDS | MODE_FORWARDS) && setting_number(SETTING_SYNC) == SYNC_PRETTY)
        driver_run(sync_stream, stream);
}

static void switch_profiler(void *start)
{
    (*(const bool *)start ? driver.cuProfilerStart : driver.cuProfilerStop)();
}

/* The driver wants a context for this; a thread that has none borrows the first that there is. */
static void switch_profiler_somewhere(void *start)
{
    int count = 0, device = CURRENT_DEVICE;
    driver.cuDeviceGetCount(&count);
    while (device < count && !driver_run_on_device(device, switch_profiler, start))
        device++;
}

void gpu_request_profiler(bool start)
{
    if (!driver_run(switch_profiler_somewhere, &start))
        log_debug("CUDA has not started, so its profiler is left as it is");
}

static json_t *attribute_of(CUdevice device, CUdevice_attribute attribute)
{
    int value;
    return driver.cuDeviceGetAttribute(&value, attribute, device) == CUDA_SUCCESS ? json_integer(value) : json_null();
}

static void add_free_memory(void *description)
{
    size_t free_bytes, total_bytes;
    if (driver.cuMemGetInfo_v2(&free_bytes, &total_bytes) == CUDA_SUCCESS)
        json_object_set_new(description, "free_bytes", json_integer((json_int_t)free_bytes));
}

/* Free memory stays null on a device that has no context, since making one would take some. */
static void describe_devices(void *list)
{
    CUdevice device;
    int count = 0;
    driver.cuDeviceGetCount(&count);
    for (int id = 0; id < count && driver.cuDeviceGet(&device, id) == CUDA_SUCCESS; id++) {
        char name[256] = "";
        size_t total_bytes = 0;
        driver.cuDeviceGetName(name, sizeof name - 1, device);
        driver.cuDeviceTotalMem_v2(&total_bytes, device);
        json_t *description =
            json_pack("{si so? so so so sI sn}", "id", id, "name", json_string(name), "compute_major",
                      attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR), "compute_minor",
                      attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR), "multiprocessors",
                      attribute_of(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT), "total_bytes",
                      (json_int_t)total_bytes, "free_bytes");
        driver_run_on_device(id, add_free_memory, description);
        json_array_append_new(list, description);
    }
}

char *zprof_devices_json(void)
{
    int saved_errno = errno;
    json_t *list = json_array();
    driver_run(describe_devices, list);
    char *text = json_dumps(list, 0);
    json_decref(list);
    errno = saved_errno;
    return text;
}
