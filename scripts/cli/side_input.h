/* The runs that the user names as one side of a comparison. */
#pragma once

#include "sinks/compare/comparison.h"
#include "sinks/report/report.h"

/* Adds the input's runs. Returns false after a one-line message. */
bool inputs_load_side(struct comparison *comparison, enum side side, char *path, const struct report_options *options);
