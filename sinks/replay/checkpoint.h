/* The replay's section of a checkpoint. */
#pragma once

#include "sinks/replay/replay_totals.h"

/* Its places go with it, so it must be the only process's. `zone_count` bounds the rows that are loaded. */
void totals_archive(struct replay_totals *totals, struct places *places, size_t zone_count, struct archive *archive);
