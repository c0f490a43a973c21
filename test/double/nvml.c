/* The fake NVML. It runs outside the program, so it knows nothing of the model: every reading is a constant. */
#include "test/double/fake.h"

#include <stdio.h>
#include <string.h>

enum { UNINITIALIZED = 1, INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3, NOT_FOUND = 6 };

static _Atomic bool has_started;
static const char devices[FAKE_MAX_DEVICES];

int nvmlInit_v2(void)
{
    has_started = !fake_settings()->nvml_error;
    return (int)fake_settings()->nvml_error;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, const char **device)
{
    for (int id = 0; has_started && id < fake_settings()->devices; id++) {
        char own[64];
        snprintf(own, sizeof own, "GPU-%02x000000-0000-0000-0000-000000000000", id + 1);
        *device = &devices[id];
        if (strcmp(own, uuid) == 0)
            return 0;
    }
    return has_started ? NOT_FOUND : UNINITIALIZED;
}

#define ANSWER(...) (device < devices || device >= devices + FAKE_MAX_DEVICES ? INVALID_ARGUMENT : (__VA_ARGS__, 0))

int nvmlDeviceGetUtilizationRates(const char *device, unsigned rates[2])
{
    return ANSWER(rates[0] = 90, rates[1] = 40);
}

int nvmlDeviceGetMemoryInfo(const char *device, unsigned long long bytes[3])
{
    return ANSWER(bytes[0] = FAKE_DEVICE_BYTES, bytes[2] = 1ULL << 30, bytes[1] = bytes[0] - bytes[2]);
}

int nvmlDeviceGetPowerUsage(const char *device, unsigned *milliwatts)
{
    return ANSWER(*milliwatts = 200000 + 100000 * (device - devices));
}

int nvmlDeviceGetTemperature(const char *device, int sensor, unsigned *degrees)
{
    if (device == &devices[1] || sensor)
        return NOT_SUPPORTED;
    return ANSWER(*degrees = 60);
}

int nvmlDeviceGetMaxClockInfo(const char *device, int clock, unsigned *megahertz)
{
    return ANSWER(*megahertz = clock == 2 ? 2600 : 2000);
}

int nvmlDeviceGetClockInfo(const char *device, int clock, unsigned *megahertz)
{
    return ANSWER(*megahertz = clock == 2 ? 2600 : fake_settings()->throttle ? 1200 : 2000);
}

int nvmlDeviceGetCurrentClocksEventReasons(const char *device, unsigned long long *reasons)
{
    return ANSWER(*reasons = fake_settings()->throttle);
}
