/* Converts CUPTI's timestamps to ticks. They follow the real-time clock, which is slewed and may be stepped, so each is
 * placed between the two samples around it. The caller serialises these. */
#pragma once

#include "core/base.h"

void gpu_clock_sample(void);
/* CUPTI's timestamps are this function's from now on. */
void gpu_clock_follow(uint64_t (*read)(void));
bool gpu_clock_is_guests(void);
/* Only if it is: a timestamp by either clock, as the guest's would give it. */
uint64_t gpu_clock_guest_units(uint64_t timestamp);
/* A timestamp as CUPTI gives them by itself, in nanoseconds. */
uint64_t gpu_clock_ns(uint64_t timestamp);
/* Takes such a one. 0 if the time lies nowhere near this run. */
uint64_t gpu_clock_tick(uint64_t timestamp);
