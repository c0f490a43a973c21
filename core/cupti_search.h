/* Finds and opens libcupti at run time, for the library and for `zprof doctor`. It starts neither CUDA nor CUPTI. */
#pragma once

#include "core/base.h"

struct cupti_library {
    void *handle; /* for dlsym; never closed */
    char path[PATH_MAX];
    uint32_t version; /* cuptiGetVersion's: 19 to 28 for CUDA 12, and from 130000 for CUDA 13 */
    /* After a failure: */
    char cause[PATH_MAX + 256];
    char remedy[160];
};

/* Opens the library at `chosen_path`; or, if that is NULL, the first that is already loaded, beside a loaded cudart,
 * in the wheels of this Python, in LD_LIBRARY_PATH, in the active environment, in the toolkit, known to the loader, or
 * installed by pip outside an environment. Returns whether it has one of a supported version. `remedy` is filled in
 * either way. */
bool cupti_library_open(const char *chosen_path, struct cupti_library *library);

/* Hardware counters need this library, which CUPTI opens by its bare name and with no run path. */
#define NVPERF_LIBRARY "libnvperf_host.so"
#define NVPERF_REMEDY "put the " NVPERF_LIBRARY " of CUPTI's own release beside it"

/* Loads the copy beside CUPTI, so that CUPTI finds that one, or else any. Returns whether there is one. */
bool cupti_library_open_nvperf(const struct cupti_library *library);
