/* Charges each sampled stack to a cause, and adds up how and where that spends its time. */
#pragma once

#include "sinks/replay/process_replay.h"

/* For a stack of this thread. */
cause_id stack_causes_find(struct process_replay *replay, const struct host_thread *thread,
                           struct dictionary *dictionary, name_id frame);
/* The sample stands for `ns` that no other thread explains. */
void stack_causes_count(struct process_replay *replay, cause_id cause, struct dictionary *dictionary,
                        const struct sample *sample, int64_t ns);
/* At the process's end, while its names can still be read. */
void stack_causes_finish(struct process_replay *replay);
