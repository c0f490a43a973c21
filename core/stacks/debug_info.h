/* Files, lines and inlined calls from a module's DWARF. */
#pragma once

#include "core/stacks/libdw.h"
#include "core/stacks/source_place.h"

struct debug_info {
    Dwfl_Module *module;
    struct map functions; /* by where each is declared */
};

/* Adds the calls that were inlined at the address, and returns the place in the function that holds them. */
struct source_place debug_info_look_up(struct debug_info *info, uint64_t address, source_places *places);
void debug_info_free(struct debug_info *info);
