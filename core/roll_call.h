/* How `zprof run` learns which of its processes recorded and which could not. It lies in System V shared memory, which
 * needs no descriptor, no disk and no folder: the want of those is what it has to tell of. */
#pragma once

#include "core/run.h"

struct roll_call {
    int64_t run_start_ns;
    uint32_t is_open;    /* `zprof run` is still waiting for its program */
    uint32_t recorded;   /* recordings that were made */
    uint32_t unrecorded; /* processes that have had events and no recording */
    int32_t error;       /* of the last of those */
};

/* For `zprof run`. It ends with the last process that has it. NULL, with `id` -1, on failure. */
struct roll_call *roll_call_create(const struct run *run, int *id);
/* NULL if the run has none, or it is out of reach. */
struct roll_call *roll_call_join(const struct run *run);
/* For when root is about to become that user. */
void roll_call_admit(const struct run *run, uid_t user);
void roll_call_leave(struct roll_call *roll);
