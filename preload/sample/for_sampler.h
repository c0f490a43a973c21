/* What a host does so that the sampler can read it from outside. */
#pragma once

#include "core/base.h"

/* The address is a multiple of 64. */
bool for_sampler_show(const char *name, const void *address);
/* Copies up to SAMPLE_STACK_BYTES of this thread's stack, and returns how many. */
size_t for_sampler_copy_stack(uint64_t top, void *into);
