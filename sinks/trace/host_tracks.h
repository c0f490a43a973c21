/* Lays out what happened on the CPU: zones, CUDA calls, ranges, marks and counters. */
#pragma once

#include "sinks/trace/layout.h"

void host_tracks_connect(struct sink *sink);
void host_tracks_finish(struct trace *trace);
