/* What the rest of the library needs from its CUDA part. None of this starts CUDA. */
#pragma once

#include "core/base.h"

/* Once the backend is bound: notes why there will be no GPU data, or attaches CUPTI if CUDA has started already. */
void gpu_session_begin(void);
/* Fetches the last records, or notes why there are none. */
void gpu_session_end(void);
void gpu_after_fork(void);

/* For ZPROF_SYNC=zones: waits for the current context's work, if that is safe. */
void gpu_sync_at_zone_edge(void);
/* For the nvtx backend: starts or stops the tool that CUDA has. */
void gpu_request_profiler(bool start);
