/* Runs the baseline's command and the current one in pairs, each under zprof run. */
#pragma once

#include "scripts/cli/temporary_folder.h"
#include "sinks/compare/comparison.h"
#include "sinks/report/report.h"

struct turns {
    char *const *commands; /* by side */
    const struct report_options *options;
    struct temporary_folder folder;
};

/* Each returns false after a message, which has the output of a command that failed. */
bool in_turn_begin(struct turns *turns);
/* Loads their reports. If the comparison's runs share a core, the two run at once. */
bool in_turn_run_pair(const struct turns *turns, struct comparison *comparison);
/* If a signal stopped the runs, it ends this process now. */
void in_turn_end(struct turns *turns);
