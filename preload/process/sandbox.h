/* Whether this process can start another without harm. A seccomp filter may kill it for trying, and cannot be asked. */
#pragma once

#include <stdbool.h>

/* Notes the filters that the process was born with. */
void sandbox_init(void);
/* The host is about to give its children another one. */
void sandbox_note_pid_namespace(void);
bool sandbox_allows_processes(void);
bool sandbox_allows_threads(void);
/* System V's. */
bool sandbox_allows_shared_memory(void);
