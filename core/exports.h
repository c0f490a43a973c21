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
