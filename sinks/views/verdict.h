/* Prints a check's result: what explains a failure, each failure as a sentence, and a table of what else moved. */
#pragma once

#include "sinks/compare/check.h"

#define CHANGES_SHOWN 5

enum outcome { PASSED, FAILED, NOT_DECIDED, NOT_COMPARED };

/* It sorts the findings. */
enum outcome verdict_print(struct check *check, bool markdown);
const char *verdict_subject(const struct check *check, const struct subject *subject);
/* For a finding that failed or is undecided. */
const char *verdict_sentence(const struct check *check, const struct finding *finding);
