/* Converts CUPTI's timestamps to ticks. They follow the real-time clock, which is slewed and may be stepped, so each is
 * placed between the two samples around it. The caller serialises these. */
#pragma once

#include "core/base.h"

void gpu_clock_sample(void);
/* 0 if the time lies nowhere near this run. */
uint64_t gpu_clock_tick(uint64_t timestamp);
