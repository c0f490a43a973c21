/* The sink that writes sampled time on the CPU as folded stacks, for flame graph tools. */
#pragma once

#include "sinks/trace.h"

#define FOLDED_ENDING ".folded"

struct folded;

/* Returns NULL and sets `error` (see output_error_text) if the file cannot be started. */
struct folded *folded_open(const struct trace_options *options, int *error);
struct sink *folded_sink(struct folded *folded);
/* Puts the file in place, says so unless `is_quiet`, and frees the sink. Returns 0 or an error. */
int folded_close(struct folded *folded, bool is_quiet);
