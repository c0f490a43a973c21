/* Writes allocations and releases. Those from outside the capture window are withheld, and what they add up to is
 * written once it opens, so that the totals inside it are right. The caller serialises these. */
#pragma once

#include "core/records.h"

void memory_changes_add(const struct gpu_memory *change, bool is_in_window);
void memory_changes_end_context(uint32_t context);
/* Call it after each flush, whose records come in no order. */
void memory_changes_catch_up(void);
