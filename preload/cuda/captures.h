/* Which streams are being captured into graphs. Work on them does not run, and a synchronisation of their context
 * ruins the capture. CUDA cannot be asked from a callback, so this follows the program's calls. */
#pragma once

#include "preload/cuda/api.h"

extern HIDDEN unsigned captures_open;

HOT_INLINE bool captures_are_open(void)
{
    return __atomic_load_n(&captures_open, __ATOMIC_RELAXED);
}

/* Both take any call that has a role, and the calls nested in it too. */
void captures_enter(struct api_call *call);
void captures_leave(const struct api_call *call, int result);
/* Whether the call's work goes into a graph. */
bool captures_take_in(const struct cuda_call *call);

/* If no capture is open, returns true and keeps any from beginning until captures_allow(). */
bool captures_hold_off(void);
void captures_allow(void);
void captures_after_fork(void);
