/* Tells from a named stack what a system call cannot: spinning, waits for the GPU, and idleness. */
#pragma once

#include "core/sample/symbolize.h"

/* Corrects the sample's state and flags. */
void waits_judge(struct raw_sample *raw, const named_stack *stack);
