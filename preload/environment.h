/* What zprof puts in the environment, for NVTX, the CUDA driver and child processes to find. */
#pragma once

#include <stdbool.h>

#define NVTX_INJECTION_VARIABLE "NVTX_INJECTION64_PATH"
#define CUDA_INJECTION_VARIABLE "CUDA_INJECTION64_PATH"

/* Makes our LD_PRELOAD entry absolute, so that children find it after a change of directory. */
void environment_init(void);
void environment_mark_run(void);
/* Points both injection variables at this library, unless another tool has them. */
void environment_request_injection(void);
/* The value of an injection variable if it names another tool's library; otherwise NULL. */
const char *environment_other_tool(const char *variable);
