/* The run is replayed once for each fix, with that change made. Checkpoints store fixes by name, so a row may go
 * anywhere after the first two. A fix saves nothing in the part of a run that was retired before the fix existed. */
#pragma once

#include <stdint.h>

#define FIX_ROWS(F)                                                          \
    F(NOTHING)       /* the run as it was */                                 \
    F(WHAT_IF)       /* the user's changes */                                \
    F(HOST_WORK)     /* the host's own work takes no time */                 \
    F(INPUT)         /* input is always ready */                             \
    F(EVENT_LOOP)    /* nothing holds an event loop */                       \
    F(LAUNCHES)      /* launching takes no time */                           \
    F(TINY_COPIES)   /* tiny copies, and the loop around them, take none */  \
    F(PAGEABLE)      /* copies go through pinned memory */                   \
    F(STAGING)       /* copies between the host and the GPU take no time */  \
    F(FUSING)        /* each chain of simple kernels is one */               \
    F(TENSOR_CORES)  /* products of matrices use them */                     \
    F(TF32)          /* those in float32 use them, but keep their type */    \
    F(LAYOUT)        /* convolutions need no reordering of channels */       \
    F(SYNCS)         /* the host never waits for the GPU */                  \
    F(ALLOCATIONS)   /* allocating and freeing neither take time nor wait */ \
    F(SLOW_CALLS)    /* other slow CUDA calls take no time */                \
    F(COMPILING)     /* compiled code is there when it is first needed */    \
    F(RECOMPILING)   /* no call compiles a second time */                    \
    F(QUEUE)         /* no thread queues for a core, or spins meanwhile */   \
    F(COMMUNICATION) /* communication takes none */                          \
    F(EVEN_WORK)     /* idle threads help with the code that they share */   \
    F(PARALLEL)      /* and with code that only one of them runs */          \
    F(LATE_RANK)     /* no rank waits for another */

#define FIX_CONSTANT(name) FIX_##name,
enum fix { FIX_ROWS(FIX_CONSTANT) FIXES };

/* After those come the replays of causes, which are not stored. */
#define CAUSE_REPLAYS 8
#define REPLAYS ((FIXES + CAUSE_REPLAYS + 1) / 2 * 2) /* an even number, so that loops over them use vectors */

typedef uint32_t fix_set;

#define FIX(name) ((fix_set)1 << FIX_##name)
#define FIX_BITS 30 /* a key holds a set beside a phase */
_Static_assert(FIXES <= FIX_BITS, "a set holds every fix");
