/* Hardware counters, through CUPTI's PM sampling: the GPU notes them at an interval, and no kernel is run twice. Only
 * the flusher's thread calls these. */
#pragma once

#include <stdbool.h>

/* Starts on the GPUs that have come into use, and takes the samples so far into the recording. */
void pm_sampling_collect(void);
bool pm_sampling_has_started(void);
/* Stops sampling, and takes the last samples. */
void pm_sampling_finish(void);
