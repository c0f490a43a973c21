/* A sampled process notes here which of its threads wake others, and the sampler reads it from outside. Nobody waits:
 * old slots are written over. */
#pragma once

#include "core/base.h"

#define WAKE_RING_NAME "zprof-wakes" /* under which its address is shown */
#define WAKE_RING_MAGIC UINT64_C(0x3173656b6177707a)
#define WAKE_RING_SLOTS 4096

struct wake_slot {
    uint64_t number; /* counted from 1; written last */
    uint64_t tick;   /* of clock_counter(), just before the call */
    uint64_t address;
    uint32_t size; /* of the object; 0 if it turned out that nobody woke */
    int32_t tid;
};

struct wake_ring_header {
    uint64_t magic;
    uint64_t begun; /* slots, ever */
};

struct wake_ring {
    struct wake_ring_header header;
    _Alignas(64) struct wake_slot slots[WAKE_RING_SLOTS];
};
