/* CUPTI's records go to one client. A profiler inside the program, such as torch.profiler, takes them without
 * subscribing; zprof gives way while that records, and takes them back afterwards. */
#pragma once

#include "core/base.h"

/* Once zprof has subscribed: starts its activities, unless the guest has them. Returns false if CUPTI refuses. */
bool guest_share_activities(bool cuda_has_started);
void guest_after_fork(void);
