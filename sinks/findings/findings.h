/* The rules. Each adds its findings to the context. */
#pragma once

#include "sinks/findings/finding_context.h"

/* How the program uses CUDA: its copies, waits, allocations and slow calls. */
void calls_find(const struct finding_context *context);
/* What the run waits for: the host, launches, input, communication, or a few slow frames. */
void bottlenecks_find(const struct finding_context *context);
/* Also sets "straggler" and "ranks_are_even". */
void ranks_find(const struct finding_context *context);
json_t *summary_make(const struct finding_context *context);
