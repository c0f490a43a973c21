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
/* Sets those of the wanted values that the device has. */
void nvml_read(void *device, counter_set wanted, struct counter_reading *reading);
