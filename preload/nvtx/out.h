/* The nvtx backend: hands the C ABI's events live to whichever other tool NVTX has, in the default domain. */
#pragma once

#include "core/base.h"

/* A colour of 0 is none. */
void nvtx_out_push(const char *name, uint32_t argb);
void nvtx_out_pop(void);
void nvtx_out_mark(const char *name, uint32_t argb);
void nvtx_out_name_thread(const char *name);
/* Returns the id for the program: `recorded_id` if the range is recorded too, else the tool's own. */
uint64_t nvtx_out_range_begin(const char *name, uint64_t recorded_id);
void nvtx_out_range_end(uint64_t id, bool is_recorded);
