/* Sums up a comparison as a diff. */
#pragma once

#include "sinks/compare/comparison.h"
#include "sinks/tables/diff_data.h"

/* In the comparison's arena. */
const struct diff_data *diff_describe(const struct comparison *comparison);
