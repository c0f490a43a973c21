/* Finds what loaded objects export, those opened with RTLD_LOCAL too. Unlike dlopen() and dlsym(), this runs no
 * constructor, allocates nothing and leaves dlerror() alone, so it may be used while a library is starting. */
#pragma once

#include "core/base.h"

#include <link.h>

/* An object's dynamic tables. */
struct exports {
    const char *path;
    uintptr_t base;
    const ElfW(Phdr) * segments;
    size_t segment_count;
    ElfW(Sym) * symbols;
    const char *names;
    const uint32_t *gnu_hash, *old_hash;
    const ElfW(Versym) * versions;
    struct {
        const ElfW(Rela) * items;
        size_t count;
    } relocations[2]; /* of data, and of calls */
};

/* Visits the objects in the order of loading, under the loader's lock, until `visit` returns true. */
bool exports_visit(bool (*visit)(const struct exports *, void *context), void *context);
/* The first object that defines the symbol. It is valid for as long as that stays loaded. */
bool exports_with(const char *name, struct exports *found);
/* NULL unless the object defines it. */
ElfW(Sym) * exports_symbol(const struct exports *object, const char *name);
void *exports_address(const struct exports *object, const char *name);
/* The symbol's default version, and the older ones that stand for the same code. Returns how many it has stored. */
size_t exports_newest(const struct exports *object, const char *name, ElfW(Sym) * *symbols, size_t room);
/* Whether it takes one of these from another object, and not only weakly. The list ends with NULL. */
bool exports_needs_any(const struct exports *object, const char *const *names);
bool exports_holds(const struct exports *object, uintptr_t address);
