/* Prints a check's result: what explains a failure, each failure as a sentence, and a table of what else moved. */
#pragma once

#include "sinks/compare/check.h"

/* Returns how many findings are failures. */
size_t verdict_print(struct check *check, bool markdown);
