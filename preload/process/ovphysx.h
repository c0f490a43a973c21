/* NVIDIA's ovphysx reads two of zprof's variables, and with "trace" writes a file of its own. */
#pragma once

#include <stdbool.h>

/* If so, says once how to get one file instead. Safe in signal handlers. */
bool ovphysx_writes_its_own_trace(void);
/* Whether that trace would go to the path of ours. */
bool ovphysx_has_our_path(void);
