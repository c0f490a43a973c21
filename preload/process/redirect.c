#include "preload/process/redirect.h"

#include <dlfcn.h>
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

static int protection_of(const struct exports *object, uintptr_t address, uintptr_t page_size)
{
    int protection = PROT_READ;
    for (const ElfW(Phdr) *segment = object->segments; segment < object->segments + object->segment_count; segment++) {
        uintptr_t start = object->base + segment->p_vaddr, end = start + segment->p_memsz;
        if (segment->p_type == PT_GNU_RELRO && address >= (start & -page_size) && address < (end & -page_size))
            return PROT_READ;
        if (segment->p_type == PT_LOAD && address >= start && address < end)
            protection |= (segment->p_flags & PF_W ? PROT_WRITE : 0) | (segment->p_flags & PF_X ? PROT_EXEC : 0);
    }
    return protection;
}

static int overwrite(const struct exports *object, uintptr_t address, uintptr_t value)
{
    uintptr_t page_size = getpagesize();
    void *page = (void *)(address & -page_size);
    int protection = protection_of(object, address, page_size);
    if (!(protection & PROT_WRITE) && mprotect(page, page_size, protection | PROT_WRITE) != 0)
        return -errno;
    __atomic_store_n((uintptr_t *)address, value, __ATOMIC_RELEASE);
    if (!(protection & PROT_WRITE))
        mprotect(page, page_size, protection);
    return 0;
}

struct rebinding {
    const struct redirection *redirections;
    size_t count;
    uintptr_t least, most; /* of the originals */
    int error;
};

/* By what a reference holds, and not by its name: one that another tool has taken over stays with that tool. */
static void rebind(const struct exports *object, uintptr_t reference, struct rebinding *rebinding)
{
    uintptr_t target = __atomic_load_n((uintptr_t *)reference, __ATOMIC_RELAXED);
    if (target < rebinding->least || target > rebinding->most)
        return;
    for (size_t index = 0; index < rebinding->count && !rebinding->error; index++) {
        if (rebinding->redirections[index].original == target) {
            rebinding->error = overwrite(object, reference, (uintptr_t)rebinding->redirections[index].hook);
            return;
        }
    }
}

static bool rebind_object(const struct exports *object, void *context)
{
    struct rebinding *rebinding = context;
    if (exports_holds(object, (uintptr_t)rebind_object)) /* our own calls need no hook */
        return false;
    for (size_t table = 0; table < COUNT_OF(object->relocations); table++) {
        const ElfW(Rela) *items = object->relocations[table].items;
        for (size_t index = 0; items && index < object->relocations[table].count; index++) {
            if (ELF64_R_SYM(items[index].r_info) && items[index].r_offset % sizeof(uintptr_t) == 0)
                rebind(object, object->base + items[index].r_offset, rebinding);
        }
    }
    return rebinding->error;
}

int redirect_functions(const struct exports *library, struct redirection *redirections, size_t count)
{
    struct rebinding rebinding = {redirections, count, .least = UINTPTR_MAX};
    for (struct redirection *next = redirections; next < redirections + count && !rebinding.error; next++) {
        next->original = library->base + next->symbol->st_value;
        rebinding.least = MIN(rebinding.least, next->original);
        rebinding.most = MAX(rebinding.most, next->original);
        rebinding.error = overwrite(library, (uintptr_t)&next->symbol->st_value, (uintptr_t)next->hook - library->base);
    }
    /* This waits for any dlopen() that is under way. From then on, whatever holds an original is fully relocated. */
    Dl_info unused;
    dladdr(redirections, &unused);
    if (!rebinding.error)
        exports_visit(rebind_object, &rebinding);
    return rebinding.error;
}
