/* The part of a kernel's time that a fix would remove. No recording shows that, so these are estimates. */
#pragma once

#include "sinks/replay/process_replay.h"

struct waste {
    fix_set fix; /* 0 if there is none */
    int64_t ns;
    int64_t tf32_ns; /* the part of that which TF32 alone would remove */
};

/* For each operation of a stream in turn, once the report has labelled it. */
struct waste waste_of(struct process_stats *stats, struct kernel_chain *chain, const struct gpu_event *event);
