#include "core/sample/nvml.h"

#include "core/clock.h"
#include "core/containers.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

#define SHORTEST_STEPPED_NS (90 * NS_PER_MS)
#define STALLED_NS NS_PER_SECOND

/* Declared here, since NVML's header comes neither with the driver nor with the packages that the build has. */
enum { CLOCK_SM = 1, CLOCK_MEMORY = 2, SENSOR_DIE = 0 };
enum {
    HELD_BY_POWER_CAP = 0x4,
    HELD_BY_BOARD = 0x8, /* for heat, the brake or something else */
    HELD_BY_DRIVER_FOR_HEAT = 0x20,
    HELD_BY_BOARD_FOR_HEAT = 0x40,
    HELD_BY_POWER_BRAKE = 0x80,
};

enum { FIELD_POWER_NOW = 186, TYPE_UNSIGNED_INT = 1 };

struct field_value {
    unsigned id, scope;
    long long timestamp, latency;
    int type, result;
    union {
        unsigned as_unsigned;
        unsigned long long widest;
    };
};

struct memory_v2 {
    unsigned version;
    unsigned long long total, reserved, free, used;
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

/* The first version counts what the driver keeps for itself as used. */
static void read_memory(void *device, struct counter_reading *reading)
{
    struct memory_v2 memory = {.version = sizeof memory | 2 << 24};
    unsigned long long total_free_used[3];
    if (NVML(DeviceGetMemoryInfo_v2, (void *, struct memory_v2 *), device, &memory) == 0)
        put(reading, COUNTER_MEMORY_USED, (double)memory.used);
    else if (NVML(DeviceGetMemoryInfo, (void *, unsigned long long *), device, total_free_used) == 0)
        put(reading, COUNTER_MEMORY_USED, (double)total_free_used[2]);
}

/* The plain reading is the last resort: from Ampere on, it is the mean of the last second. */
static void read_power_now(void *device, struct counter_reading *reading)
{
    struct field_value field = {.id = FIELD_POWER_NOW};
    unsigned milliwatts;
    if (NVML(DeviceGetFieldValues, (void *, int, struct field_value *), device, 1, &field) == 0 && field.result == 0 &&
        field.type == TYPE_UNSIGNED_INT)
        put(reading, COUNTER_POWER, field.as_unsigned / 1000.0);
    else if (NVML(DeviceGetPowerUsage, (void *, unsigned *), device, &milliwatts) == 0)
        put(reading, COUNTER_POWER, milliwatts / 1000.0);
}

/* The energy counter misses no burst, but may advance more rarely than it is asked. So a reading runs from one of its
 * steps to another, and not to the very next poll, which would take a whole step's energy for half its time. */
static bool end_interval(struct nvml_gpu *gpu, bool wants_power, struct counter_reading *reading)
{
    unsigned long long mj = 0;
    if (wants_power && NVML(DeviceGetTotalEnergyConsumption, (void *, unsigned long long *), gpu->device, &mj) != 0)
        mj = 0;
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC), elapsed_ns = now_ns - gpu->read_ns;
    bool has_stepped = gpu->polled_mj && mj > gpu->polled_mj, stands_still = mj && mj == gpu->polled_mj;
    gpu->counts_in_steps |= stands_still;
    gpu->polled_mj = mj;
    if (gpu->read_mj && ((stands_still && elapsed_ns < STALLED_NS) ||
                         (has_stepped && gpu->counts_in_steps && elapsed_ns < SHORTEST_STEPPED_NS)))
        return false;
    if (gpu->read_mj && has_stepped)
        put(reading, COUNTER_POWER, (double)(mj - gpu->read_mj) * NS_PER_MS / (double)elapsed_ns);
    else if (wants_power)
        read_power_now(gpu->device, reading);
    reading->duration_ns = elapsed_ns;
    gpu->read_ns = now_ns;
    gpu->read_mj = has_stepped ? mj : 0;
    return true;
}

bool nvml_read(struct nvml_gpu *gpu, counter_set wanted, struct counter_reading *reading)
{
    void *device = gpu->device;
    unsigned value, rates[2];
    if (!end_interval(gpu, wanted & COUNTER_BIT(COUNTER_POWER), reading))
        return false;
    if (NVML(DeviceGetUtilizationRates, (void *, unsigned *), device, rates) == 0) {
        put(reading, COUNTER_UTILIZATION, rates[0]);
        put(reading, COUNTER_MEMORY_UTILIZATION, rates[1]);
    }
    read_memory(device, reading);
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
    return true;
}
