/* What may be stored of a process's command line. A secret can have any spelling, so a word is shown only on evidence
 * that it is none; docs/privacy.md has the rule. Nothing here uses the heap. */
#pragma once

#include "core/records.h"

#include <limits.h>
#include <sys/types.h>

#define THREAD_NAME_BYTES 16

struct command_line {
    char whole[NAME_MAX_BYTES]; /* as the kernel has it, with spaces between the words: not for storing */
    char shown[NAME_MAX_BYTES];
    char program[NAME_MAX + 1];
    char scratch[PATH_MAX];
};

/* Makes the tags of hidden arguments impossible to guess. A run's processes share it, and it is never stored. */
extern HIDDEN uint64_t command_line_key[2];
void command_line_choose_key(void);

/* Whether ZPROF_ARGUMENTS is `all`. */
bool command_line_shows_all(void);
/* `pid` is 0 for this process. `claimed` is the name that it goes by, which it may have chosen itself. */
void command_line_read(struct command_line *line, pid_t pid, const char *claimed);
/* Whether a thread has the name of its process. That may be a title, which new threads inherit. */
bool command_line_is_title(pid_t pid, const char *thread_name);
/* The kernel's name for the calling thread, with the program's in place of a title. */
void command_line_name_thread(char name[THREAD_NAME_BYTES]);
