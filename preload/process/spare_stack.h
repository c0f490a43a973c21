/* A signal handler's alternate stack may be 8 KB, of which the kernel takes half. */
#pragma once

/* Runs `work`, on a larger stack if the thread is on its alternate one. */
void with_spare_stack(void (*work)(void *), void *context);
