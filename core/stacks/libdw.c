#include "core/stacks/libdw.h"

#include "core/log.h"

#include <dlfcn.h>
#include <pthread.h>

struct libdw dw;
static bool is_loaded;

static void load(void)
{
    void *library = dlopen("libdw.so.1", RTLD_NOW | RTLD_LOCAL);
#define AND_FIND(name) &&(dw.name = dlsym(library, #name))
    is_loaded = library LIBDW_FUNCTIONS(AND_FIND);
    if (is_loaded)
        dw.elf_version(EV_CURRENT);
    else
        log_warn("call sites are shown as module+offset, and samples without stacks: %s. For functions and lines, "
                 "install libdw (libdw1 on Debian and Ubuntu, elfutils-libs elsewhere)",
                 dlerror());
}

bool libdw_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return is_loaded;
}

bool libdw_next_symbol(struct symbol_walk *walk)
{
    GElf_Shdr header;
    while (!walk->table && walk->elf && (walk->section = dw.elf_nextscn(walk->elf, walk->section))) {
        if (dw.gelf_getshdr(walk->section, &header) && header.sh_type == walk->table_type) {
            walk->table = dw.elf_getdata(walk->section, NULL);
            walk->names = header.sh_link;
        }
    }
    while (walk->table && dw.gelf_getsym(walk->table, walk->index++, &walk->symbol)) {
        if (walk->symbol.st_shndx != SHN_UNDEF &&
            (walk->name = dw.elf_strptr(walk->elf, walk->names, walk->symbol.st_name)))
            return true;
    }
    return false;
}
