/* Puts hooks in the place of a loaded library's functions. Exporting them instead would let a program that only looks
 * for the library find it, by dlsym() or a weak reference. */
#pragma once

#include "core/exports.h"

struct redirection {
    ElfW(Sym) * symbol; /* the library's */
    void *hook;
    uintptr_t original; /* set here */
};

/* References that are bound already, and all that are bound later, then reach the hooks. Returns 0 or -errno. */
int redirect_functions(const struct exports *library, struct redirection *redirections, size_t count);
