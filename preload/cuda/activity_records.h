/* Turns CUPTI's records into the recording's. The caller serialises these, and keeps the GPU clock sampled. */
#pragma once

#include "preload/cuda/cupti_functions.h"

void activity_record_take(const CUpti_Activity *record);
void activity_records_end_context(uint32_t context);
/* Writes what memory was in use when the capture window last opened. */
void activity_records_catch_up(void);
/* Whether kernels have come, and none with a correlation id. */
bool activity_records_lack_ids(void);
