/* A signal handler's alternate stack may be 8 KB, of which the kernel takes half. */
#pragma once

#include <stdbool.h>

/* Runs `work`, on a larger stack if the thread is on its alternate one. Returns false, with the work undone, if there
 * is no memory for that. */
bool with_spare_stack(void (*work)(void *), void *context);
