/* Lays out what happened on the GPUs, by Kineto's conventions: a process for each device and a track for each
 * stream, with the zones that launched the work projected beside it. */
#pragma once

#include "sinks/trace/layout.h"

void gpu_tracks_connect(struct sink *sink);
/* The trace's process for a device, named on first use. */
uint32_t gpu_tracks_pid(struct trace *trace, uint32_t device);
/* Does nothing unless the observation is a reading of counters. */
void gpu_tracks_observe(struct trace *trace, const struct observation *observation);
void gpu_tracks_finish(struct trace *trace);
