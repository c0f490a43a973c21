/* Stack samples, for any reader to deliver. A process may have them beside its events, or have nothing else. */
#pragma once

#include "core/import/model.h"

/* Any text but the function's may be NULL, and the line 0. */
struct stack_frame {
    const char *function, *module, *file;
    uint32_t line;
    uint32_t flags; /* enum function_flag */
};

/* Comes first. `tool` is the report's word for what took the samples, and `hz` is 0 if the rate is not known. */
void import_begin_samples(struct imported_process *process, const char *tool, unsigned hz);
/* The stack that has `frame` inside `caller`, which is 0 for the outermost. It holds for this process alone. */
name_id import_stack(struct imported_process *process, name_id caller, const struct stack_frame *frame);
/* `ns` is when it was taken, and its tid is that of an imported_thread. They may come in any order. */
void import_sample(struct imported_process *process, int64_t ns, struct sample sample);

/* Once the file is read: sorts the samples, and gives the process their extent and them its threads' names. */
void import_finish_samples(const struct import *import, struct imported_process *process);
/* Fills a store that is still empty with what the process's companion held. */
void import_write_companion(struct store *store, struct observed *observed);

static inline bool import_has_companion(const struct imported_process *process)
{
    return process->observed && process->observed->has_companion;
}
