/* Which goroutine a sampled stack belongs to. */
#pragma once

#include "sinks/replay/process_replay.h"

#define GO_JUST_NOW_NS (6 * NS_PER_MS) /* since a sample */

struct go_stack go_stack_of(struct process_replay *replay, name_id id);
