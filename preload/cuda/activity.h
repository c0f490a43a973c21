/* CUPTI's activity buffers: lends them, and takes their records into the recording. */
#pragma once

#include "preload/cuda/cupti_functions.h"

/* Returns whether CUPTI will deliver the GPU's work; if not, it has warned. */
bool activity_start(bool cuda_has_started);
/* Flushes CUPTI, which may hang. Returns whether it worked. */
bool activity_collect(bool is_forced);
/* Whether CUPTI holds a buffer. */
bool activity_is_pending(void);
/* Grows with every record that arrives. */
uint64_t activity_progress(void);
/* Ignores any later buffer. */
void activity_close(void);
/* A context's memory goes with it, and CUPTI has no record for that. */
void activity_end_context(CUcontext context);
