/* Lays out each thread's samples as a flame chart, on a track beside the thread's own. */
#pragma once

#include "sinks/trace/layout.h"

void sample_tracks_observe(struct trace *trace, const struct observation *observation);
/* At the end of each process. */
void sample_tracks_finish(struct trace *trace);
