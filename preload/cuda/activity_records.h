/* Turns CUPTI's records into the recording's. The caller serialises these, and keeps the GPU clock sampled. */
#pragma once

#include "preload/cuda/cupti_functions.h"

void activity_record_take(const CUpti_Activity *record);
void activity_records_finish_buffer(void);
/* Gives 0 if no kernel has come. Returns false if ids tell nothing. */
bool activity_records_newest_kernel(uint32_t *correlation);
/* Whether kernels have come, and none with a correlation id. */
bool activity_records_lack_ids(void);
/* Whether work has come, but no device's description. */
bool activity_records_lack_devices(void);
/* Puts a record of GPU work on the guest's clock, if it is not. */
void activity_record_restamp(CUpti_Activity *record);
