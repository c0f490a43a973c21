/* Adds a mark to the recording of another process, which may be idle, stopped or hung. */
#pragma once

#include <stdint.h>

#define MARK_NAME_MAX_BYTES 200

/* `tick` is of this machine's clock. Returns 0 or a negative errno: -E2BIG once the recording has no room for more. */
int control_add_mark(const char *recording, const char *name, uint64_t tick);
