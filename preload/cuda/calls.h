/* Records each of the program's CUDA calls once, whether a hook sees it, or CUPTI, or both. Only the outermost call on
 * a thread is recorded: those that it makes add their correlation ids, and arguments that it lacks. */
#pragma once

#include "preload/cuda/api.h"
#include "preload/cuda/call_state.h"

/* Returns whether the call is the one being recorded, for call_leave_hook(). */
bool call_enter_hook(struct api *api, struct api_call *call);
void call_leave_hook(struct api_call *call, bool is_recorded, int result);

/* What a CUPTI callback is told. */
struct api_callback {
    struct api_form form;
    const void *arguments;
    const char *kernel_name; /* valid only if the call launches a kernel */
    uint32_t correlation;
    uint64_t *scratch; /* lasts from entry to exit */
};

void call_enter_callback(const struct api_callback *callback);
void call_leave_callback(const struct api_callback *callback, int result);

/* CUPTI has shut down, and hooks are on their own again. */
void calls_lose_callbacks(void);
