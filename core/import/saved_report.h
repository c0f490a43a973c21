/* Reports that were saved before zprof hid arguments and home folders. */
#pragma once

#include <jansson.h>

/* Hides them in such a report, so that they do not pass into a summary or a page, and so that its names match those of
 * a new one. Leaves any other document as it is. */
void saved_report_hide_private(json_t *report);
