/* Holds no lock of its own, since the loader's may be held already: constructors call cudart. */
#include "preload/cuda/forward.h"

#include "core/host_guard.h"
#include "core/loaded.h"
#include "core/log.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>

struct caller *known_callers;

struct object {
    uintptr_t address;
    uintptr_t start, size; /* of the segment around the address */
    char path[PATH_MAX];   /* "" for the program, and for generated code */
};

static int find_segment(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    struct object *object = context;
    for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum; segment++) {
        uintptr_t start = info->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && object->address - start < segment->p_memsz) {
            object->start = start;
            object->size = segment->p_memsz;
            snprintf(object->path, sizeof object->path, "%s", info->dlpi_name);
            return true;
        }
    }
    return false;
}

static void find_object(const void *address, struct object *object)
{
    object->address = (uintptr_t)address;
    object->start = object->address;
    object->size = 1;
    object->path[0] = '\0';
    dl_iterate_phdr(find_segment, object);
}

/* Looks in a loaded object and its dependencies, which may include zprof. */
static void *find_through(const char *path, const struct hooked_symbol *symbol)
{
    void *handle = *path ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!handle)
        return NULL;
    void *target = dlvsym(handle, symbol->name, symbol->version);
    dlclose(handle);
    struct object own;
    find_object((void *)find_through, &own);
    return (uintptr_t)target - own.start < own.size ? NULL : target;
}

/* In the loader's own order. A tail call hides its caller, and then any cudart has to do. */
static void *find_target(const struct hooked_symbol *symbol, const char *caller_path)
{
    void *target = dlvsym(RTLD_NEXT, symbol->name, symbol->version);
    if (!target)
        target = find_through(caller_path, symbol);
    char path[PATH_MAX];
    for (unsigned index = 0; !target && loaded_object_find("*cudart*", index, path); index++)
        target = find_through(path, symbol);
    for (unsigned index = 0; !target && loaded_object_find("*", index, path); index++)
        target = find_through(path, symbol);
    return target;
}

static void keep_loaded(const void *target)
{
    struct object object;
    find_object(target, &object);
    if (*object.path)
        dlopen(object.path, RTLD_LAZY | RTLD_NOLOAD);
}

static struct caller *caller_of(const struct object *object)
{
    struct caller *first = __atomic_load_n(&known_callers, __ATOMIC_ACQUIRE);
    for (struct caller *caller = first; caller; caller = caller->next) {
        if (object->address - caller->start < caller->size)
            return caller;
    }
    struct caller *caller = calloc(1, sizeof *caller);
    if (!caller)
        return NULL;
    caller->start = object->start;
    caller->size = object->size;
    caller->next = first;
    while (
        !__atomic_compare_exchange_n(&known_callers, &caller->next, caller, true, __ATOMIC_RELEASE, __ATOMIC_ACQUIRE))
        ;
    return caller;
}

COLD void *forward_find_slowly(const struct hooked_symbol *symbol, const void *return_address)
{
    GUARD_HOST();
    forward_notice_unloads();
    struct object object;
    find_object(return_address, &object);
    void *target = find_target(symbol, object.path);
    if (target) {
        keep_loaded(target);
        struct caller *caller = caller_of(&object);
        if (caller)
            __atomic_store_n(&caller->targets[symbol->slot], target, __ATOMIC_RELAXED);
    } else {
        log_warn_once("%s was called, but no loaded %s has it", symbol->name, symbol->version);
    }
    dlerror(); /* the program must not find our failures there */
    return target;
}

/* Forgotten callers are not freed, since another thread may be reading them. */
void forward_notice_unloads(void)
{
    static uint64_t unloads_seen;
    uint64_t unloads = loader_count().unloads;
    if (__atomic_exchange_n(&unloads_seen, unloads, __ATOMIC_RELAXED) != unloads)
        __atomic_store_n(&known_callers, NULL, __ATOMIC_RELEASE);
}
