/* Reads the device counters of the GPUs that one recorded process uses, on a thread of its own. No call waits. */
#pragma once

#include "core/counters.h"

struct device_watch;

struct device_reading {
    int64_t monotonic_ns;
    size_t size;
    uint8_t body[COUNTER_BODY_MAX]; /* of a RECORD_DEVICE_COUNTERS */
};

/* `choice` is the value of ZPROF_COUNTERS. NULL if that asks for no device counters. */
struct device_watch *device_watch_new(const char *host_recording, const char *choice);
/* Takes the oldest reading. To be called at least once a second. */
bool device_watch_next(struct device_watch *watch, struct device_reading *reading);
/* Why counters are missing, for RUN_COUNTERS; or NULL. It has been warned of. */
const char *device_watch_fault(struct device_watch *watch);
/* Takes NULL too. */
void device_watch_free(struct device_watch *watch);
