/* The rules. Each adds its findings to the inquiry. */
#pragma once

#include "sinks/findings/inquiry.h"

/* How the program uses CUDA: its copies, waits, allocations and slow calls. */
void calls_find(const struct inquiry *inquiry);
/* What the run waits for: the host, launches, input, communication, or a few slow frames. */
void bottlenecks_find(const struct inquiry *inquiry);
/* Also sets "straggler" and "ranks_are_even". */
void ranks_find(const struct inquiry *inquiry);
json_t *summary_make(const struct inquiry *inquiry);
