/* Hardware counters, through CUPTI's PM sampling: the GPU notes them at an interval, and no kernel is run twice. Only
 * the flusher's thread calls these. */
#pragma once

/* Starts on the GPUs that have come into use, and takes the samples so far into the recording. */
void pm_sampling_collect(void);
/* Takes the last samples, and gives the counters back. */
void pm_sampling_finish(void);
