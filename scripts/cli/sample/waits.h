/* Tells from a named stack what a system call cannot: spinning, waits for the GPU, and idleness. */
#pragma once

#include "scripts/cli/sample/naming.h"

/* Corrects the sample's state and flags. */
void waits_judge(struct sighting *sighting, const named_stack *stack);
