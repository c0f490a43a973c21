/* Some releases of CUPTI crash in every function when they find no driver that suits them, so a doubtful one is first
 * tried in a copy of the process. */
#pragma once

#include "core/base.h"

enum trial_outcome { TRIAL_RETURNED, TRIAL_CRASHED, TRIAL_UNDECIDED };

/* The host sees nothing of the copy. It is undecided if there can be no copy, or if that stalls, as it does on a lock
 * that another thread held. */
enum trial_outcome trial_run(void (*work)(void *), void *context);
