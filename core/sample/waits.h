/* Tells from a named stack what a system call cannot: spinning, waits for the GPU, and idleness. */
#pragma once

#include "core/sample/symbolize.h"

/* Corrects the sample's state and flags. */
void waits_judge(struct raw_sample *raw, const named_stack *stack);
/* Whether time on the CPU with this stack is more than polling for other ranks. */
bool waits_is_own_work(const named_stack *stack);
