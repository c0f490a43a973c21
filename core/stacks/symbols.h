/* Functions, files and lines from a module's file, through libdw. Only local files are read. */
#pragma once

#include "core/records.h"
#include "core/stacks/source_place.h"

#include <gelf.h>

struct symbols;

/* NULL if the file is gone or is not the one that was recorded, or without libdw. */
struct symbols *symbols_open(const char *path, const struct module_entry *recorded);
/* Takes the descriptor. `path` says where a separate debug file may lie. `base` is 0, but for an object file. */
struct symbols *symbols_of_file(int fd, const char *path, uint64_t base);
/* From the symbol table alone, which is quick. NULL if no function covers the offset. */
const char *symbols_function_at(struct symbols *symbols, uint64_t offset);
/* The other file's function whose address the loader puts in this slot, or NULL. */
const char *symbols_import_at(struct symbols *symbols, uint64_t slot);
/* Exported or not. Accepts NULL. Its `size`, unless that is 0, spares paging in all the other names. */
bool symbols_find(const struct symbols *symbols, const char *name, size_t size, GElf_Sym *symbol);
/* Adds a place for each call that was inlined at the offset, innermost first, and then one for the function. */
void symbols_look_up(struct symbols *symbols, uint64_t offset, source_places *places);
void symbols_close(struct symbols *symbols);
