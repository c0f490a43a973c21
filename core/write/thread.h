/* What zprof keeps for each recording thread: its stream and its stack of open zones. */
#pragma once

#include "core/write/stream.h"

/* One word, so that the fast path keeps it in a register and stores it at once. */
struct open_zone {
    uint64_t name : 22;
    uint64_t domain : 22; /* an end closes the innermost zone of its own domain */
    uint64_t level : 12;  /* within the domain, as NVTX reports it */
    uint64_t flags : 8;   /* enum record_flag, and ZONE_WAS_DROPPED */
};

_Static_assert(2 * NAME_TABLE_FULL < 1 << 22 && ZONE_MAX_DEPTH < 1 << 12, "a field is too narrow");

#define ZONE_WAS_DROPPED 0x80

/* An end that has happened but found no room yet. */
struct owed_end {
    uint64_t tick;
    struct zone_end end;
    uint8_t flags;
};

/* The stack has three parts, from the bottom: `inherited` zones that the parent of a fork recorded; zones whose begin
 * is in the stream; and `unwritten` zones, begun outside the capture window or dropped. */
struct thread {
    /* The fast path serves ticks below stream.time_base + fast_span. It is 0, sending all to the slow path, unless
     * a block is open and the stream is up to date with the stack. Other threads set it to 0 too. */
    uint64_t fast_span;
    uint32_t depth;
    uint32_t inherited;
    struct stream stream;
    uint32_t unwritten;
    uint32_t too_deep;
    uint32_t owed_count;
    uint32_t dropped_in_handlers; /* added to by signal handlers, which may not touch the stream */
    bool outlived_first_destructors;
    /* The first capture window that closed since this thread last looked; both 0 if none has. */
    uint64_t missed_open_tick;
    uint64_t missed_close_tick;
    struct thread *previous, *next;
    struct open_zone stack[ZONE_MAX_DEPTH];
    struct owed_end owed[ZONE_MAX_DEPTH];
};

/* Never NULL: a thread that has not recorded yet points to a constant whose fast path is shut. */
extern HIDDEN THREAD_LOCAL struct thread *this_thread;
/* Set inside the recorder, so that a signal handler's events cannot land in a half-written record. */
extern HIDDEN THREAD_LOCAL bool recorder_is_busy;

/* `at_thread_end` runs on each recording thread as it ends. */
void threads_init(void (*at_thread_end)(struct thread *));
/* This thread's state, made at first need; NULL without memory. */
struct thread *thread_attach(void);
bool thread_is_attached(void);
/* Visits every thread's state under a lock. Call it under a shield. */
void threads_visit(void (*visit)(struct thread *, void *), void *context);
/* Events written by all threads, ended ones included. Approximate while they record. */
uint64_t threads_count_events(void);
void threads_after_fork(void);
