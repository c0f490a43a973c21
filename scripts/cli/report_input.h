/* The report of what the user names on the command line. */
#pragma once

#include "scripts/cli/inputs.h"

/* One report from recordings, folders of them and Chrome traces, or from one report file. `options` may be NULL.
 * Returns NULL after a one-line message. */
struct report_data *inputs_load_report(char *const *paths, size_t count, const struct report_options *options);
/* The same. If the path is a report of repeated runs, they go to `runs`, and its own list is empty. */
struct report_data *inputs_load_report_with_runs(char *const *paths, size_t count, const struct report_options *options,
                                                 struct run_taker *runs);
