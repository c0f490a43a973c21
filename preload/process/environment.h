/* What zprof puts in the environment, for NVTX, the CUDA driver and child processes to find. */
#pragma once

#include "core/injection.h"

/* Makes our LD_PRELOAD entry absolute, so that children find it after a change of directory. */
void environment_init(void);
/* Absolute; "" if it is not known. */
const char *environment_library_path(void);
void environment_set(const char *name, const char *value);
void environment_mark_run(void);
/* Points both injection variables at this library, unless another tool has them. */
void environment_request_injection(void);
/* Which of them that was. */
struct injection environment_injection(void);
/* The value of an injection variable if it names another tool's library; otherwise NULL. */
const char *environment_other_tool(const char *variable);
