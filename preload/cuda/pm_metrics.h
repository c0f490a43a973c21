/* Turns hardware counter keys into CUPTI's metrics for one chip. This is CUPTI's host side, which needs no GPU. */
#pragma once

#include "core/counters.h"

#include <cupti_result.h>

struct pm_plan {
    void *library, *host;
    counter_set keys; /* those that the chip can sample together, in one pass */
    const char *metrics[COUNTER_KEYS];
    size_t count;
    uint8_t *image; /* of the configuration */
    size_t image_size;
};

/* `availability` may be NULL. With no key left, it gives CUPTI_ERROR_NOT_SUPPORTED. */
CUptiResult pm_plan_make(void *library, const char *chip, const uint8_t *availability, counter_set wanted,
                         struct pm_plan *plan);
/* Sets the values of a reading that has its duration, from a sample of the counter data. */
CUptiResult pm_plan_evaluate(struct pm_plan *plan, const uint8_t *data, size_t data_size, size_t sample,
                             struct counter_reading *reading);

/* Calls one of the functions that take a versioned structure, and that older releases lack. */
CUptiResult pm_call(void *library, const char *function, void *parameters);
/* Shows that a long start is not stuck. */
extern HIDDEN uint64_t pm_calls_made;
