/* The table of functions and lines that a Go program keeps for its own tracebacks, even when it is stripped. */
#pragma once

#include "core/stacks/libdw.h"
#include "core/stacks/source_place.h"

/* A zeroed one is empty. */
struct go_table {
    const uint8_t *bytes;
    size_t size;
    uint64_t text; /* the address from which its functions count */
    uint64_t count, names, units, files, values, functions;
    bool has_first_lines;
};

/* Knows Go 1.18 and later. The table lasts as long as the file. */
struct go_table go_table_find(Elf *elf);
/* With NULLs if the table has no function there. Code that was inlined has its own line, but its caller's name. */
struct source_place go_table_look_up(const struct go_table *table, uint64_t address);
/* Quicker, for the name alone. */
const char *go_table_function_at(const struct go_table *table, uint64_t address);
