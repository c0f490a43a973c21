/* A check's result as JUnit XML, which CI servers show and keep a history of. */
#pragma once

#include "sinks/compare/check.h"

/* After verdict_print(). Returns 0 or a negative errno. */
int junit_write(const char *path, const struct check *check);
