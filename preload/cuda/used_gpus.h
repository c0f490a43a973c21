/* Which GPUs this process uses. Only their counters are read, inside the process or from outside. */
#pragma once

#include "core/counters.h"

#define USED_GPUS_MAX 64

/* Those that ZPROF_COUNTERS asks for. */
extern HIDDEN counter_set wanted_counters;
extern HIDDEN uint64_t used_gpus; /* a bit for each device */

void used_gpus_begin(void);
/* On the flusher's thread: adds the new ones to the recording's USED_GPUS_FILE. */
void used_gpus_announce(void);

/* Returns whether it is new, and counters are wanted. */
HOT_INLINE bool used_gpus_add(uint32_t device)
{
    uint64_t bit = device < USED_GPUS_MAX ? UINT64_C(1) << device : 0;
    return bit & ~__atomic_load_n(&used_gpus, __ATOMIC_RELAXED) &&
           bit & ~__atomic_fetch_or(&used_gpus, bit, __ATOMIC_RELAXED) && wanted_counters;
}
