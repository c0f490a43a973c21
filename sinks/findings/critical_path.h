/* The critical path as the report shows it: of a typical frame and the slowest, or else of the whole run. */
#pragma once

#include "sinks/findings/finding_context.h"

void critical_path_describe(const struct finding_context *context);
