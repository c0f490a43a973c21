/* Tells from the memory around a futex what it is part of, and who holds that. The layouts are glibc's. */
#pragma once

#include "core/sample/target.h"

#define FUTEX_LOCK_PI_MONOTONIC 13 /* FUTEX_LOCK_PI2, which older headers lack */

/* For a call of futex(). Leaves the time limit alone. */
void futex_describe(const struct task *task, const struct task_call *call, struct wait_target *target);
