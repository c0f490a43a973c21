/* The fake NVML. It runs outside the program, so it knows nothing of the model: each board is at rest until
 * NVML starts, and under a constant load from then on. */
#include "test/double/fake.h"

#include <stdio.h>
#include <string.h>

#define RESTING_WATTS 20
#define SECOND_NS 1000000000
#define RESERVED_BYTES (512ULL << 20)
#define USED_BYTES (1ULL << 30)

enum { FIELD_POWER_NOW = 186, TYPE_UNSIGNED_INT = 1, WRONG_VERSION = 25 };
enum { UNINITIALIZED = 1, INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3, NOT_FOUND = 6 };

static _Atomic bool has_started;
static _Atomic uint64_t started_at;
static const char devices[FAKE_MAX_DEVICES];

int nvmlInit_v2(void)
{
    started_at = fake_now();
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

static bool lacks(const char *word)
{
    return strstr(fake_settings()->nvml_lacks, word);
}

int nvmlDeviceGetMemoryInfo(const char *device, unsigned long long bytes[3])
{
    return ANSWER(bytes[0] = FAKE_DEVICE_BYTES, bytes[2] = USED_BYTES + RESERVED_BYTES, bytes[1] = bytes[0] - bytes[2]);
}

struct memory_v2 {
    unsigned version;
    unsigned long long total, reserved, free, used;
};

int nvmlDeviceGetMemoryInfo_v2(const char *device, struct memory_v2 *memory)
{
    if (lacks("memory_v2") || memory->version != 0x2000028)
        return WRONG_VERSION;
    return ANSWER(*memory = (struct memory_v2){memory->version, FAKE_DEVICE_BYTES, RESERVED_BYTES,
                                               FAKE_DEVICE_BYTES - RESERVED_BYTES - USED_BYTES, USED_BYTES});
}

static uint64_t watts_of(const char *device)
{
    return 200 + 100 * (device - devices);
}

static uint64_t millijoules_at(const char *device, uint64_t time)
{
    uint64_t busy_ns = time > started_at ? time - started_at : 0;
    return (time / 1000 * RESTING_WATTS + busy_ns / 1000 * (watts_of(device) - RESTING_WATTS)) / 1000;
}

/* The mean of the last second. */
int nvmlDeviceGetPowerUsage(const char *device, unsigned *milliwatts)
{
    uint64_t now = fake_now();
    return ANSWER(*milliwatts = millijoules_at(device, now) - millijoules_at(device, now - SECOND_NS));
}

int nvmlDeviceGetTotalEnergyConsumption(const char *device, unsigned long long *millijoules)
{
    uint64_t now = fake_now(), step_ns = fake_settings()->energy_step_ms * 1000000;
    if (lacks("energy"))
        return NOT_SUPPORTED;
    return ANSWER(*millijoules = millijoules_at(device, now - (step_ns ? (now - started_at) % step_ns : 0)));
}

struct field_value {
    unsigned id, scope;
    long long timestamp, latency;
    int type, result;
    unsigned value, rest_of_value;
};

int nvmlDeviceGetFieldValues(const char *device, int count, struct field_value *fields)
{
    for (struct field_value *field = fields; field < fields + count; field++) {
        bool is_known = field->id == FIELD_POWER_NOW && !lacks("power_now");
        field->type = TYPE_UNSIGNED_INT;
        field->result = is_known ? ANSWER(field->value = 1000 * watts_of(device)) : NOT_SUPPORTED;
        field->rest_of_value = FAKE_POISON;
    }
    return 0;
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
