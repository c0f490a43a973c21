/* The GPU memory of PyTorch's tensors. CUDA sees only the large blocks from which its allocator cuts them. That tells
 * libc10 of each tensor, whether or not a profiler listens, and those two functions are redirected. */
#include "preload/auto/sources.h"
#include "preload/auto/zones.h"
#include "preload/process/redirect.h"
#include "preload/sites/python_frames.h"

#include <errno.h>
#include <stdlib.h>

/* Smaller ones are many and hold little. They are recorded only where they make a peak, and then as totals alone. */
#define LEAST_BYTES (256 * KIB)
#define MOST_DEVICES 64

/* c10::Device */
struct device {
    int8_t type, index;
};

static void (*report_usage)(void *address, int64_t bytes, size_t allocated, size_t reserved, struct device);
static void (*report_failure)(int64_t bytes, size_t allocated, size_t reserved, struct device);

static void record(const char *mark, const int64_t *values, size_t count)
{
    static const char keys[TENSOR_KEYS][16] = TENSOR_KEY_NAMES;
    int saved_errno = errno;
    struct argument arguments[TENSOR_KEYS];
    for (size_t key = 0; key < count; key++)
        arguments[key] = (struct argument){name_of_text(keys[key]), {PAYLOAD_SIGNED, .as_signed = values[key]}};
    name_id line = values[TENSOR_BYTES] >= (int64_t)LEAST_BYTES ? python_frames_users_line() : 0;
    if (line)
        arguments[count++] = (struct argument){name_of_text(keys[TENSOR_LINE]), {PAYLOAD_TEXT, .as_unsigned = line}};
    recorder_mark_with((struct annotation){.name = name_of_text(mark)}, arguments, count);
    errno = saved_errno;
}

static void on_usage(void *address, int64_t bytes, size_t allocated, size_t reserved, struct device device)
{
    static size_t peaks[MOST_DEVICES]; /* under the allocator's lock for the device */
    size_t *peak = &peaks[(uint8_t)device.index % MOST_DEVICES];
    bool is_large = (size_t)llabs(bytes) >= LEAST_BYTES;
    if (device.type != TENSOR_ON_CPU && (is_large || allocated > *peak) && auto_is_recording()) {
        *peak = MAX(*peak, allocated);
        record(TENSOR_MARK,
               (int64_t[]){bytes, (int64_t)allocated, (int64_t)reserved, device.type, device.index, (intptr_t)address},
               is_large ? TENSOR_ADDRESS + 1 : TENSOR_ADDRESS);
    }
    report_usage(address, bytes, allocated, reserved, device);
}

static void on_failure(int64_t bytes, size_t allocated, size_t reserved, struct device device)
{
    if (device.type != TENSOR_ON_CPU && auto_is_recording())
        record(TENSOR_FAILURE_MARK,
               (int64_t[]){bytes, (int64_t)allocated, (int64_t)reserved, device.type, device.index}, TENSOR_ADDRESS);
    report_failure(bytes, allocated, reserved, device);
}

void tensors_start(void)
{
    static const char usage[] = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE";
    static const char failure[] = "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE";
    struct exports library;
    if (!exports_with(usage, &library) || !exports_symbol(&library, failure))
        return;
    python_frames_init();
    report_usage = exports_address(&library, usage);
    report_failure = exports_address(&library, failure);
    struct redirection both[] = {{exports_symbol(&library, usage), .hook = on_usage},
                                 {exports_symbol(&library, failure), .hook = on_failure}};
    redirect_functions(&library, both, COUNT_OF(both));
}
