/* Stack samples in the graph. A thread's time between two events goes to the functions that it was sampled in. */
#pragma once

#include "sinks/replay/process_replay.h"

void sampled_add(struct process_replay *replay, const struct observation *observed, struct sample sample);
