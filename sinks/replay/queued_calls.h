/* A process's latest calls that queued GPU work, by correlation. They lie in a ring, in chains from newer to older,
 * since a map of them takes twice the memory, and a thousand ranks may be played at once. Zeroed, it is empty. */
#pragma once

#include "sinks/replay/graph.h"

#define FENCE_CALLS 4

/* GPU work that something waits for, as its launches' correlations, the newest first. */
struct fence {
    uint32_t queued_calls[FENCE_CALLS];
};

/* A call that queues GPU work. */
struct queued_call {
    node_id call_begin, call_end, work_begin, work_end;
    node_id follows; /* work that its thread had waited for */
    struct fence awaits;
    place_id call;
    place_id sampled; /* where its thread was found since the launch before, or 0 */
    uint32_t interval;
    fix_set fixes;     /* that its work turned out to be about */
    fix_set spared_by; /* further ones, under which there is no such call */
    uint8_t direction;
    bool is_pageable;
    uint32_t correlation;
    uint64_t older; /* the number of the next in its chain */
};

struct queued_calls {
    ARRAY(struct queued_call) ring;
    uint64_t *chains; /* the number of the newest call of each; calls are numbered from 1 */
    uint64_t issued;
};

/* Forgets the oldest once there are many. */
void queued_calls_add(struct queued_calls *calls, struct queued_call call);
/* NULL for 0, and if it is not known, or no longer. The address lasts until the next call is added. */
struct queued_call *queued_calls_find(const struct queued_calls *calls, uint32_t correlation);
void queued_calls_free(struct queued_calls *calls);
