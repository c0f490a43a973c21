/* Zones' names as users choose them and as the report adds them up. Nothing here allocates or reads the locale, so the
 * host may call it in a signal handler. */
#pragma once

#include "core/base.h"

/* Stands for the number that differs between the names in one row, as in "step #". */
#define NUMBER_MARK '#'
/* The zone whose begin starts each frame under ZPROF_AUTO=torch, when no root or frame is set. */
#define OPTIMIZER_STEP_PATTERN "Optimizer.step#*"

/* Whether all of `text` fits the first `length` bytes of `pattern`, in which * is any text, ? one character and # a
 * number or itself. The case of ASCII letters is ignored. */
bool pattern_matches(const char *pattern, size_t length, const char *text);
/* Whether ZPROF_ROOT or ZPROF_FRAME chooses this name. "step" also chooses "step 12" and "step, seq = 7". */
bool zone_name_is_chosen(const char *pattern, const char *text);

/* Writes the name without what differs every time by its very form: emit_nvtx's ", seq = 7, op_id = 9", the number
 * of a "ProfilerStep#3", and addresses, which become "0x#". `plain` needs no more room than `text`. Returns whether
 * the two differ. */
bool zone_name_plain(const char *text, char *plain);
/* Whether a report would add the zone named `text` to the row named `row`, if its numbers did not recur. */
bool zone_name_is_in_row(const char *row, const char *text);
