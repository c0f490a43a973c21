/* Writes samples and counter readings as core/format/observation_fields.h describes. */
#pragma once

#include "sinks/trace/layout.h"

void observations_add(struct trace *trace, const struct observation *observation);
void observations_finish(struct trace *trace);
