/* The writing of one trace from many inputs, which `export` and `run` share. */
#pragma once

#include "scripts/cli/inputs.h"
#include "sinks/trace.h"

/* Writes the trace and says so, or says why not. `also`, if given, gets the events too. `source` is what a part may be
 * cut from later, or NULL. */
bool export_trace(struct inputs *inputs, struct trace_options options, struct sink *also, const char *source);
