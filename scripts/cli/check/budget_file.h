/* Reads a budget file. It is strict: a limit that is silently ignored would let a regression through. */
#pragma once

#include "sinks/compare/check.h"

/* Sets the subjects' thresholds and exemptions, and lists the limits. Returns false after a one-line message. */
bool budget_file_apply(struct check *check, const char *path);
