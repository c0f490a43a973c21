/* Keeps the library out of a child whose loader would refuse to start with it. Safe in the child of a vfork. */
#pragma once

#include "core/base.h"

/* How many bytes children_drop_preload() needs for the program in `fd`, or 0 if the environment may stay as it is. */
size_t children_check_program(int fd, const char *name, char *const *environment);
/* The same for a path, or for a name on PATH. */
size_t children_check_path(const char *name, bool searches, char *const *environment);
/* A copy of the environment, in `room`, whose LD_PRELOAD lacks the library. */
char *const *children_drop_preload(char *const *environment, void *room);
