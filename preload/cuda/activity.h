/* CUPTI's activity buffers: lends them, and takes their records into the recording. */
#pragma once

#include "preload/cuda/cupti_functions.h"

enum activity_occasion { AT_CUDA_START, AFTER_CUDA_START, AFTER_GUEST };

/* Returns whether CUPTI will deliver the GPU's work; if not, it has warned. */
bool activity_start(enum activity_occasion occasion);
/* Flushes CUPTI, which may hang. Returns whether it worked. */
bool activity_collect(bool is_forced);
/* Whether CUPTI holds a buffer. */
bool activity_is_pending(void);
/* Grows with every buffer that arrives. */
uint64_t activity_progress(void);
/* Ignores any later buffer, and calls CUPTI no more. */
void activity_close(void);
bool activity_is_closed(void);
/* After the last flush: notices a second client that no hook saw, by the launches that got no record. */
void activity_check_last_launches(void);
/* For two of CUPTI's timestamps: returns the tick of the end, or 0 if that lies nowhere near this run. */
uint64_t activity_place(uint64_t begin, uint64_t end, uint64_t *duration_ns);
/* A context's memory goes with it, and CUPTI has no record for that. */
void activity_end_context(CUcontext context);

/* For sharing CUPTI with a guest: */
bool activity_uses(CUpti_ActivityKind kind);
/* Whether the kind stays on even for a guest's turn: graphs lose their nodes' records if it goes off and on. */
bool activity_needs_throughout(CUpti_ActivityKind kind);
void activity_pause(void);
/* Nothing is flushed until activity_start(). Buffers that are not zprof's are kept for `complete`. */
void activity_hand_over(CUpti_BuffersCallbackCompleteFunc complete);
/* CUPTI's completion callback in the guest's turn: each buffer goes to its owner at once. */
void activity_pass_buffer(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t valid_bytes);
void activity_return_guest_buffers(void);
/* CUPTI stamps its records by this clock from now on. */
void activity_follow_clock(CUpti_TimestampCallbackFunc clock);
