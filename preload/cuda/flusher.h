/* Asks CUPTI for its finished records several times a second, so that a killed run keeps them. Every flush is made by
 * one thread of zprof's, so that a flush that hangs holds up nobody for long. The thread ends while CUDA is idle. */
#pragma once

#include "core/base.h"

enum flush {
    FLUSH_FINISHED, /* buffers whose work has all ended */
    FLUSH_ALL,      /* after a short wait for it, running work too, whose records are then lost */
    FLUSH_LAST,     /* the same, and CUPTI is left alone afterwards */
};

void flusher_enable(void);
/* Returns when the records are in the recording, or CUPTI has stopped answering. It does nothing without CUPTI, in a
 * signal handler, or in the child of a fork. */
void flusher_flush(enum flush flush);
/* Begins the next round now, without waiting for it. */
void flusher_hurry(void);
void flusher_after_fork(void);

extern HIDDEN bool flusher_saw_activity;
void flusher_wake(void);

HOT_INLINE void flusher_keep_awake(void)
{
    if (unlikely(!__atomic_load_n(&flusher_saw_activity, __ATOMIC_RELAXED)))
        flusher_wake();
}
