/* Which CUDA call each thread is inside, and what is remembered of recent calls until their GPU records come. */
#pragma once

#include "core/base.h"

#define REMEMBERED_CALLS (1U << 20)

enum call_note {
    CALL_WAS_INSIDE = 1, /* the capture window */
    CALL_WAS_OUTSIDE = 2,
    CALL_OWES_KERNEL = 4,
};

struct call_state {
    struct api_call *unpublished; /* the hook's, until a callback gives it an id */
    uint32_t correlation;         /* the latest by which the open call is known */
    uint32_t kernel;              /* its name_id, if it is a launch */
    uint32_t callback_depth;
    uint8_t side; /* CALL_WAS_INSIDE or CALL_WAS_OUTSIDE */
    bool is_in_hook;
    bool is_own;
    bool lacks_arguments;
    bool is_launch;
};

extern HIDDEN THREAD_LOCAL struct call_state call_state;
extern HIDDEN uint8_t *call_notes; /* by correlation; there whenever callbacks are */
extern HIDDEN uint32_t newest_launch;

/* Whether CUPTI's callbacks are on. Hooks then leave it to them to begin a call, since they know its id. */
extern HIDDEN bool calls_have_callbacks;

HOT_INLINE void call_remember(uint32_t correlation, unsigned notes)
{
    __atomic_store_n(&call_notes[correlation % REMEMBERED_CALLS], notes, __ATOMIC_RELAXED);
    if (notes & CALL_OWES_KERNEL)
        __atomic_store_n(&newest_launch, correlation, __ATOMIC_RELAXED);
}

/* Returns whether there was memory for `call_notes`. */
bool calls_prepare_notes(void);
/* Whether the call with this id came while the capture window was open. */
bool call_was_in_window(uint32_t correlation);
/* How many of the latest calls launched a kernel after the call with this id, or at all for 0. */
unsigned calls_count_launches_after(uint32_t correlation);

/* zprof's own CUDA calls go between these, and are not recorded. The first returns false, and needs no second, if the
 * thread is inside a CUDA call already. */
bool calls_begin_own(void);
void calls_end_own(void);
