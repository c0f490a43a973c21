/* Recognises CUPTI's callbacks by name, so that one build also serves the ids that newer versions add. */
#include "preload/cuda/api.h"

#include "core/call_kinds.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Queries that frameworks make around every launch, and what nvcc's generated code calls. */
static const char *const noisy[] = {
    "__*",
    "cudaGetDevice",
    "cuda*LastError",
    "cu*GetError*",
    "cu*GetAttribute*",
    "cu*GetProcAddress",
    "cudaGetDriverEntryPoint*",
    "cu*GetExportTable",
    "cu*GetVersion",
    "cu*Occupancy*",
    "cu*StreamIsCapturing",
    "cu*StreamGet*",
    "cu*ThreadExchangeStreamCaptureMode",
    "cuCtxGet*",
    "cuCtx*Current",
    "cuDeviceGet*",
    "cuDeviceTotalMem",
    "cuDevicePrimaryCtxGetState",
    "cuKernelGet*",
    "cu*FuncGet*",
    "cuLibraryGet*",
    "cuModuleGetLoadingMode",
};

/* For the functions that the tables lack. */
static const struct family {
    const char *pattern;
    uint8_t role;
} families[] = {
    {"cu*StreamBegin*apture*", ROLE_BEGIN_CAPTURE},
    {"cu*StreamEndCapture*", ROLE_END_CAPTURE},
    {"cuProfilerStart", ROLE_START_PROFILER},
    {"cuProfilerStop", ROLE_STOP_PROFILER},
    {"cuCtxDestroy", ROLE_DESTROY_CONTEXT},
    {"cuDevicePrimaryCtxReset", ROLE_DESTROY_CONTEXT},
    {"*", ROLE_NONE},
};

static bool is_noisy(const char *name)
{
    for (size_t index = 0; index < COUNT_OF(noisy); index++) {
        if (fnmatch(noisy[index], name, 0) == 0)
            return true;
    }
    return false;
}

/* Every form of these takes the stream first. */
static void read_captured_stream(const void *arguments, struct api_call *call)
{
    call->record.flags |= CALL_HAS_STREAM;
    call->record.stream = (uintptr_t) * (void *const *)arguments;
}

static struct api api_of_family(const char *name)
{
    const struct family *family = families;
    while (fnmatch(family->pattern, name, 0) != 0)
        family++;
    bool is_of_capture = family->role == ROLE_BEGIN_CAPTURE || family->role == ROLE_END_CAPTURE;
    return (struct api){.kind = call_kind_of(name),
                        .role = family->role,
                        .read_arguments = is_of_capture ? read_captured_stream : NULL};
}

static bool cut_per_thread_suffix(char *name)
{
    char *suffix = strstr(name, "_pt");
    if (suffix)
        *suffix = '\0';
    return suffix;
}

static void cut_versions(char *name)
{
    char *suffix = strstr(name, "_v");
    if (suffix && isdigit((unsigned char)suffix[2]))
        *suffix = '\0';
}

static struct api *keep(struct api api, const char *name, bool is_driver)
{
    size_t size = strlen(name) + 1;
    struct api *kept = malloc(sizeof *kept + size);
    if (!kept)
        return NULL;
    *kept = api;
    kept->name = memcpy(kept + 1, name, size);
    kept->is_driver = is_driver;
    return kept;
}

static struct api *find_hooked(const char *name)
{
    for (size_t index = 0; index < RUNTIME_API_COUNT; index++) {
        if (strcmp(runtime_apis[index].name, name) == 0)
            return &runtime_apis[index];
    }
    return NULL;
}

struct api_form api_of_callback(const char *callback_name, bool is_driver)
{
    char name[128];
    snprintf(name, sizeof name, "%s", callback_name);
    struct api_form form = {.is_per_thread = cut_per_thread_suffix(name)};
    const struct api *known = is_driver ? driver_api_find(name) : NULL;
    cut_versions(name);

    /* This is <<<>>>. CUPTI documents no structure for its arguments. */
    if (strcmp(name, "__cudaLaunchKernel") == 0)
        form.api = keep((struct api){.kind = CALL_LAUNCH}, "cudaLaunchKernel", false);
    else
        form.api = find_hooked(name);
    if (!form.api && !is_noisy(name))
        form.api = keep(known ? *known : api_of_family(name), name, is_driver);
    return form;
}
