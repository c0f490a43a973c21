#include "preload/cuda/cupti_functions.h"

#include "core/log.h"
#include "core/settings.h"
#include "core/write/names.h"
#include "preload/cuda/call_state.h"

#include <dlfcn.h>
#include <stdio.h>

struct cupti_functions cupti;
struct cupti_library cupti_library;

void cupti_report_failure(const char *cause, const char *remedy)
{
    static bool has_failed;
    if (__atomic_exchange_n(&has_failed, true, __ATOMIC_RELAXED))
        return;
    fact_set(FACT_RUN, RUN_GPU, cause);
    log_warn("GPU work is %s: %s; %s", calls_have_callbacks ? "incomplete" : "not recorded", cause, remedy);
}

const char *cupti_remedy_for(CUptiResult result)
{
    switch (result) {
    case CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED:
        return "run without the other profiler or debugger, or " CUPTI_TURN_OFF;
    case CUPTI_ERROR_INSUFFICIENT_PRIVILEGES:
        return "run as a user who may profile the GPU, or " CUPTI_TURN_OFF;
    default:
        return "set ZPROF_CUPTI to the path of a libcupti that is no newer than the driver (`pip install "
               "nvidia-cuda-cupti` for CUDA 13, or nvidia-cuda-cupti-cu12)";
    }
}

bool cupti_check(const char *function, CUptiResult result)
{
    if (result == CUPTI_SUCCESS)
        return true;
    const char *name = NULL;
    cupti.GetResultString(result, &name);
    const char *meaning = "CUPTI failed";
    if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
        meaning = "another profiler holds CUPTI";
    else if (result == CUPTI_ERROR_NOT_INITIALIZED)
        meaning = "CUPTI does not fit the driver";
    char cause[PATH_MAX + 256];
    snprintf(cause, sizeof cause, "%s (%s in %s gave %d, %s)", meaning, function, cupti_library.path, result,
             name ? name : "an unknown error");
    cupti_report_failure(cause, cupti_remedy_for(result));
    return false;
}

static bool find_function(const char *name, void *function)
{
    *(void **)function = dlsym(cupti_library.handle, name);
    if (*(void **)function)
        return true;
    dlerror();
    snprintf(cupti_library.cause, sizeof cupti_library.cause, "%s lacks %s", cupti_library.path, name);
    return false;
}

bool cupti_load(void)
{
    bool is_chosen = setting_number(SETTING_CUPTI) == CUPTI_CHOICE_PATH;
#define FIND_FUNCTION(name) &&find_function("cupti" #name, (void *)&cupti.name)
    if (cupti_library_open(is_chosen ? setting_text(SETTING_CUPTI) : NULL, &cupti_library)
            CUPTI_FUNCTIONS(FIND_FUNCTION))
        return true;
    cupti_report_failure(cupti_library.cause, cupti_library.remedy);
    return false;
}
