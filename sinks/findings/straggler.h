/* Finds the rank that holds the others back. */
#pragma once

#include "sinks/findings/finding_context.h"

/* Sets the report's `straggler` and `ranks_are_even`. The context need not have a replay. */
void straggler_find(const struct finding_context *context);
/* The zone that makes a late rank late, and by how much it leads there; WHOLE_RUN if none stands out. */
uint32_t straggler_zone(const struct report *report, const struct replay_totals *late, double *margin_ns);
