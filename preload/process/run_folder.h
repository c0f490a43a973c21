/* What a process owes to the run whose folder it records into. Call these under a host guard, one thread at a time. */
#pragma once

#include "core/base.h"

#include <sys/types.h>

/* Before each try for a recording. Makes the folder again if the program has removed it. */
void run_folder_enter(void);
/* Tells `zprof run` how a try ended: 0 or a negative errno. */
void run_folder_tell(int error);
/* For when root is about to become that user. The child of a vfork may call it, and needs no guard. */
void run_folder_admit(uid_t user);
void run_folder_after_fork(void);
