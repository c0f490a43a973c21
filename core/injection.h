/* Which of NVTX's and CUDA's hooks for one tool zprof takes. The library and `zprof run` must decide alike. */
#pragma once

#include "core/base.h"

#define NVTX_INJECTION_VARIABLE "NVTX_INJECTION64_PATH"
#define CUDA_INJECTION_VARIABLE "CUDA_INJECTION64_PATH"

struct injection {
    bool nvtx, cuda;
};

/* The value of an injection variable if it names neither `library` nor another copy of zprof; otherwise NULL. */
const char *injection_rival(const char *variable, const char *library);
/* Which variables are to name `library`, given the settings and other tools. */
struct injection injection_choose(const char *library, bool warns_of_rival);
