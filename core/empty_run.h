/* Why a run recorded nothing, as the library and `zprof run` both tell it. */
#pragma once

#include <stdbool.h>

/* Warns and returns true if the settings' capture window is the likely cause. `by_flags` words them as flags. */
bool empty_run_blame_window(bool has_opened, bool by_flags);
