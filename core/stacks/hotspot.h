/* Names the code that Java's HotSpot runs and sizes its frames, by the tables in which it describes itself to
 * debuggers. */
#pragma once

#include "core/stacks/functions.h"
#include "core/stacks/symbols.h"

#include <sys/types.h>

struct hotspot;

/* `symbols` are those of a library that is loaded at `bias`. NULL unless it is HotSpot, in a form that is known. */
struct hotspot *hotspot_open(pid_t pid, const struct symbols *symbols, uint64_t bias);
/* NULL if its code cache has nothing there. A method that was inlined counts as its caller. */
/* `method` is what the frame holds, if the address turns out to be the interpreter's; or 0. */
const struct function *hotspot_function_at(struct hotspot *vm, struct function_table *functions, uint64_t address,
                                           uint64_t method, int64_t now_ns);

struct hotspot_frame {
    uint32_t bytes; /* with the return address; 0 if the code keeps a frame pointer instead, or is not known */
    bool is_interpreted;
};

struct hotspot_frame hotspot_frame_at(struct hotspot *vm, uint64_t address, int64_t now_ns);
/* Accepts NULL. */
void hotspot_close(struct hotspot *vm);
