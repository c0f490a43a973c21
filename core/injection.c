#include "core/injection.h"

#include "core/log.h"
#include "core/settings.h"

#include <stdlib.h>
#include <string.h>

const char *injection_rival(const char *variable, const char *library)
{
    const char *value = secure_getenv(variable);
    /* Any copy of zprof counts as ours: the one that is loaded must be the one that is injected. */
    return value && *value && !strstr(basename(value), "libzprof") && strcmp(value, library) != 0 ? value : NULL;
}

struct injection injection_choose(const char *library, bool warns_of_rival)
{
    const char *rival = injection_rival(NVTX_INJECTION_VARIABLE, library);
    bool forwards = setting_number(SETTING_BACKEND) & BACKEND_NVTX;
    if (rival && !forwards && warns_of_rival)
        log_warn_once("the program's NVTX ranges go to %s and not to zprof; unset " NVTX_INJECTION_VARIABLE
                      " to record them",
                      rival);
    return (struct injection){.nvtx = !rival,
                              .cuda = !forwards && setting_number(SETTING_CUPTI) != CUPTI_CHOICE_OFF &&
                                      !injection_rival(CUDA_INJECTION_VARIABLE, library)};
}
