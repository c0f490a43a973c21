/* The parameters of CUPTI's host-side profiler functions, since cupti_profiler_host.h is C++ in CUDA 13.0. Each begins
 * with its size and a null pointer, and ends with its last field. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define PM_HOST_TYPE_SAMPLING 1

struct pm_host_initialize {
    size_t size;
    void *unused;
    int type;
    const char *chip;
    const uint8_t *availability;
    void *host;
};

struct pm_host_deinitialize {
    size_t size;
    void *unused, *host;
};

struct pm_host_properties {
    size_t size;
    void *unused, *host;
    const char *metric, *description, *hardware_unit, *dimension;
    int type;
} __attribute__((packed, aligned(4))); /* its size leaves out the padding */

struct pm_host_add_metrics {
    size_t size;
    void *unused, *host;
    const char **metrics;
    size_t count;
};

struct pm_host_image_size {
    size_t size;
    void *unused, *host;
    size_t image_size;
};

struct pm_host_image {
    size_t size;
    void *unused, *host;
    size_t image_size;
    uint8_t *image;
};

struct pm_host_passes {
    size_t size;
    void *unused;
    size_t image_size;
    uint8_t *image;
    size_t passes;
};

struct pm_host_evaluate {
    size_t size;
    void *unused, *host;
    const uint8_t *data;
    size_t data_size, sample;
    const char **metrics;
    size_t count;
    double *values;
};
