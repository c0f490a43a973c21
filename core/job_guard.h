/* A job may run inside the host, and is left by a jump when memory runs out. It must then hold nothing of the host's
 * open: a leaked descriptor of a recording would keep its lock, and so stop all retiring. */
#pragma once

#include "core/base.h"

/* As memory_guarded(). jansson's allocations jump too, since a report would otherwise lack fields without a word. */
int job_guarded(int (*work)(void *), void *context);
/* Around the life of a descriptor that is open while memory is allocated. Both return `fd`, which may be negative. */
int job_guard_descriptor(int fd);
int job_release_descriptor(int fd);
