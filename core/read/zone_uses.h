/* A quick look ahead at which names a recording's zones have. */
#pragma once

#include "core/read/recording.h"

struct zone_use {
    uint32_t stream; /* streams come one after another */
    name_id text;
    bool is_root;
};

/* Calls `visit` for the begin of every zone and range. */
void zone_uses_visit(struct recording *recording, void (*visit)(void *context, struct zone_use), void *context);
