#include "scripts/cli/counters/nvml.h"

#include "core/containers.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

/* From NVML's reference, since its header comes neither with the driver nor with the packages that the build has. */
enum { CLOCK_SM = 1, CLOCK_MEMORY = 2, SENSOR_DIE = 0 };
enum {
    HELD_BY_POWER_CAP = 0x4,
    HELD_BY_BOARD = 0x8, /* for heat, the brake or something else */
    HELD_BY_DRIVER_FOR_HEAT = 0x20,
    HELD_BY_BOARD_FOR_HEAT = 0x40,
    HELD_BY_POWER_BRAKE = 0x80,
};

static void *library;
static const char *fault;

/* Any function may be missing from a driver, and then fails. */
#define NVML(name, types, ...)                               \
    ({                                                       \
        int(*function) types = dlsym(library, "nvml" #name); \
        function ? function(__VA_ARGS__) : -1;               \
    })

static void start_once(void)
{
    library = dlopen(NVML_LIBRARY, RTLD_LAZY | RTLD_LOCAL);
    int error = library ? NVML(Init_v2, (void)) : 0;
    if (!library)
        fault = NVML_LIBRARY " was not found";
    else if (error)
        fault = text_format("NVML did not start (error %d)", error);
}

const char *nvml_start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_once);
    return fault;
}

void *nvml_find_device(const uint8_t uuid[16])
{
    char text[48] = "GPU", *next = text + 3;
    for (int index = 0; index < 16; index++)
        next += sprintf(next, "%s%02x", index == 0 || (index >= 4 && index <= 10 && index % 2 == 0) ? "-" : "",
                        uuid[index]);
    void *device;
    return NVML(DeviceGetHandleByUUID, (const char *, void **), text, &device) == 0 ? device : NULL;
}

static void put(struct counter_reading *reading, enum counter_key key, double value)
{
    reading->present |= COUNTER_BIT(key);
    reading->values[key] = (float)value;
}

static void read_throttling(void *device, struct counter_reading *reading)
{
    unsigned long long reasons;
    if (NVML(DeviceGetCurrentClocksEventReasons, (void *, unsigned long long *), device, &reasons) != 0 &&
        NVML(DeviceGetCurrentClocksThrottleReasons, (void *, unsigned long long *), device, &reasons) != 0)
        return;
    bool by_power = reasons & HELD_BY_POWER_CAP, by_heat = reasons & (HELD_BY_DRIVER_FOR_HEAT | HELD_BY_BOARD_FOR_HEAT);
    bool by_board = reasons & HELD_BY_POWER_BRAKE || (reasons & HELD_BY_BOARD && !(reasons & HELD_BY_BOARD_FOR_HEAT));
    put(reading, COUNTER_THROTTLED, 100 * (by_power || by_heat || by_board));
    put(reading, COUNTER_THROTTLED_BY_POWER, 100 * by_power);
    put(reading, COUNTER_THROTTLED_BY_HEAT, 100 * by_heat);
    put(reading, COUNTER_THROTTLED_BY_BOARD, 100 * by_board);
}

void nvml_read(void *device, counter_set wanted, struct counter_reading *reading)
{
    unsigned value, rates[2];
    unsigned long long total_free_used[3];
    if (NVML(DeviceGetUtilizationRates, (void *, unsigned *), device, rates) == 0) {
        put(reading, COUNTER_UTILIZATION, rates[0]);
        put(reading, COUNTER_MEMORY_UTILIZATION, rates[1]);
    }
    if (NVML(DeviceGetMemoryInfo, (void *, unsigned long long *), device, total_free_used) == 0)
        put(reading, COUNTER_MEMORY_USED, (double)total_free_used[2]);
    if (NVML(DeviceGetPowerUsage, (void *, unsigned *), device, &value) == 0)
        put(reading, COUNTER_POWER, value / 1000.0);
    if (NVML(DeviceGetTemperature, (void *, int, unsigned *), device, SENSOR_DIE, &value) == 0)
        put(reading, COUNTER_TEMPERATURE, value);
    if (NVML(DeviceGetClockInfo, (void *, int, unsigned *), device, CLOCK_SM, &value) == 0)
        put(reading, COUNTER_SM_CLOCK, value);
    if (NVML(DeviceGetMaxClockInfo, (void *, int, unsigned *), device, CLOCK_SM, &value) == 0)
        put(reading, COUNTER_SM_CLOCK_MAX, value);
    if (NVML(DeviceGetClockInfo, (void *, int, unsigned *), device, CLOCK_MEMORY, &value) == 0)
        put(reading, COUNTER_MEMORY_CLOCK, value);
    read_throttling(device, reading);
    reading->present &= wanted;
}
