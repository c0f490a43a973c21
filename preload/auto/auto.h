/* ZPROF_AUTO: zones from PyTorch, MPI, Kokkos and Python's collector, with no change to the program. */
#pragma once

#include <stdint.h>

/* Call it whenever the settings have changed and ask for a recording. It binds nothing. */
void auto_start(void);
/* For getenv(). Each of the libraries reads its variables as it starts, which tells of a dlopen() without a wrapper
 * that would change the search path. */
void auto_notice_getenv(const char *variable);
/* For getenv() too: the value for a variable that is not set, or NULL. */
const char *auto_answer_getenv(const char *variable, uintptr_t caller);
/* Before the last export: notes which libraries were there and gave no zones. */
void auto_finish(void);
void auto_after_fork(void);
