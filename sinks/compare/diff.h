/* The diff of two sides, which docs/diff.md describes. */
#pragma once

#include "sinks/compare/comparison.h"

json_t *diff_describe(const struct comparison *comparison);
