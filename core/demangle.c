#include "core/demangle.h"

#include "core/containers.h"

#include <ctype.h>
#include <libiberty/demangle.h>
#include <string.h>

#define FORTRAN_MODULE_MARK "_MOD_"

/* __heat_MOD_relax. gfortran writes the names themselves in small letters. */
static char *fortran_demangle(const char *symbol)
{
    const char *mark = strstr(symbol, FORTRAN_MODULE_MARK);
    if (!mark || strncmp(symbol, "__", 2) != 0 || strpbrk(symbol, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") != mark + 1 ||
        mark <= symbol + 2)
        return NULL;
    return text_format("%.*s::%s", (int)(mark - symbol - 2), symbol + 2, mark + strlen(FORTRAN_MODULE_MARK));
}

/* clang calls a lambda's class $_0 where GCC has {lambda#1}. Takes the name, which may be NULL. */
static char *spell_lambdas(char *name)
{
    for (char *mark, *end; name && (mark = strstr(name, "::$_")) && isdigit((unsigned char)mark[4]);) {
        unsigned long number = strtoul(mark + 4, &end, 10);
        char *spelled = text_format("%.*s::{lambda#%lu}%s", (int)(mark - name), name, number + 1, end);
        free(name);
        name = spelled;
    }
    return name;
}

char *symbol_demangle(const char *symbol, bool with_parameters)
{
    /* Rust's older mangling would pass for C++'s. */
    return rust_demangle(symbol, 0)
               ?: spell_lambdas(cplus_demangle_v3(symbol, DMGL_ANSI | (with_parameters ? DMGL_PARAMS : 0))) ?: fortran_demangle(symbol);
}

size_t symbol_plain_length(const char *symbol)
{
    static const char suffixes[][12] = {"@",           ".cold",      ".part.", ".isra.",
                                        ".constprop.", ".lto_priv.", ".llvm.", ".localalias"};
    size_t length = strlen(symbol);
    for (size_t index = 0; index < COUNT_OF(suffixes); index++) {
        const char *found = strstr(symbol, suffixes[index]);
        length = found && found > symbol ? MIN(length, (size_t)(found - symbol)) : length;
    }
    return length;
}
