/* Bounds the memory of a reader that delivers its events in the order of their begins: older ones are written while it
 * reads, to a temporary file. */
#pragma once

#include "core/import/model.h"

struct batches {
    int64_t epoch_ns;            /* the header's baseTimeNanoseconds */
    uint32_t count;              /* of events since `mark_ns` */
    int64_t mark_ns, written_ns; /* where the last two batches ended; INT64_MIN at first */
};

/* Call it before each event, with a time before which no event is left. Returns whether a batch has ended. */
bool batches_advance(struct batches *batches, struct import *import, int64_t ns);
