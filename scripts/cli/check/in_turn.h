/* Runs the baseline's command and the current one in turn, each under zprof run. */
#pragma once

#include "sinks/compare/comparison.h"
#include "sinks/report/report.h"

/* Loads their reports. Returns false after a message, with the output of a command that failed. */
bool in_turn_run(struct comparison *comparison, char *const commands[SIDES], int runs,
                 const struct report_options *options);
