/* Rebuilds a library's file from a process's memory, for when the file was deleted or replaced. What is loaded of it
 * includes the unwind rules and the exported names. */
#pragma once

#include "core/base.h"

#include <sys/types.h>

/* The process has the code from `file_offset` on at `code`. Returns a descriptor, or -1. */
int remote_image_copy(pid_t pid, uint64_t code, uint64_t file_offset);
