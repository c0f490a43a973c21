#pragma once

#include "sinks/findings/finding_context.h"

/* Gives the report its causes, the largest saving first. */
void causes_describe(const struct finding_context *context);
