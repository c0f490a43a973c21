/* Says in a sentence or two what bounds a run: what its critical path is mostly made of in the steady state. */
#pragma once

#include "sinks/findings/finding_context.h"

/* Sets the report's `summary`. The context need not have a replay. */
void summary_make(const struct finding_context *context);
