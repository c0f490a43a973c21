/* Reads a GPU's counters through the driver's NVML, which needs no privileges. Any call may take long. */
#pragma once

#include "core/counters.h"

#define NVML_LIBRARY "libnvidia-ml.so.1"
#define NVML_REMEDY \
    "install the driver's " NVML_LIBRARY " (in a container, add `utility` to NVIDIA_DRIVER_CAPABILITIES)"

/* NULL if NVML works; else why not. */
const char *nvml_start(void);
/* NULL if NVML does not know it. */
void *nvml_find_device(const uint8_t uuid[16]);

/* What is kept of a GPU between readings. It starts as zeroes, but for the first two. */
struct nvml_gpu {
    void *device;
    int64_t read_ns;                       /* where the last reading ended */
    unsigned long long polled_mj, read_mj; /* the energy counter at the last call; at read_ns, or 0 if not known */
    bool counts_in_steps;
};

/* Sets the duration, and those of the wanted values that the device has. The reading ends at the new `read_ns`.
 * Returns false if it is too early for one. */
bool nvml_read(struct nvml_gpu *gpu, counter_set wanted, struct counter_reading *reading);
