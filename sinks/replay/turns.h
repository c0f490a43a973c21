/* Puts the kernel's account of who blocked, and who woke it, into the graph. */
#pragma once

#include "sinks/replay/process_replay.h"

void turns_add(struct process_replay *replay, const struct observation *observed, const struct sample *turn);
