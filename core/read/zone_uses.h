/* A quick look ahead at which names a recording's events have. */
#pragma once

#include "core/read/recording.h"

struct zone_use {
    uint32_t stream; /* streams come one after another */
    uint64_t tick;
    name_id text, kernel; /* the second is 0 but for a launch */
    uint32_t category;
    bool is_zone; /* or a range; else it is a mark or a CUDA call */
    bool is_root;
};

/* Calls `visit` for every mark, and the begin of every zone, range and call. If that returns false, the rest of the
 * stream is left out. */
void zone_uses_visit(struct recording *recording, bool (*visit)(void *context, struct zone_use), void *context);
