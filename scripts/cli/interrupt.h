/* Ends the command on a signal as the default action would, but leaves no half-written file. */
#pragma once

#include "core/base.h"

/* Takes over the signal, unless it is ignored. */
void interrupt_catch(int number);
/* Makes a write past the file-size limit fail like any other, here and in forks, but not after an exec. */
void interrupt_survive_size_limit(void);
/* Takes the path of the file to remove, on the heap; NULL once there is none. */
void interrupt_set_leftover(char *path);
void interrupt_remove_leftover(void);
/* Lets caught signals pass unheeded for this long. */
void interrupt_ignore_for(int64_t ns);
__attribute__((noreturn)) void interrupt_die_of(int number);
