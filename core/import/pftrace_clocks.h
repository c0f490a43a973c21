/* Puts a .pftrace's times on one clock. Perfetto's SDK gives each writer clocks of its own, which may count in steps.
 */
#pragma once

#include "core/containers.h"
#include "core/import/wire.h"

/* `clocks` is empty at first. */
void pftrace_read_clocks(struct map *clocks, uint32_t sequence, struct wire snapshot);
/* Call it once for each packet that has a time, since that may be a step from the last. */
uint64_t pftrace_time(struct map *clocks, uint32_t sequence, uint32_t clock, uint64_t timestamp);
