/* The executables and libraries that sampled processes map. A file is opened once for all of them, and closed
 * soon after its last use. */
#pragma once

#include "core/stacks/functions.h"
#include "core/stacks/go_table.h"
#include "core/stacks/libdw.h"
#include "core/stacks/remote_object.h"

#include <sys/stat.h>

#define GENERATED_CODE "(generated code)"
#define DELETED_ENDING " (deleted)" /* of a path in /proc */

struct module {
    uint32_t users; /* mappings and samples. Only the sampling thread adds any */
    /* Fixed once it is open: */
    char *path;
    const char *name;
    const uint8_t *image; /* the file's bytes; NULL if it could not be read */
    size_t size;
    segment_list segments;
    int fd;
    uint64_t listed_by;              /* for generated code: the descriptor of its compiler's list of objects; else 0 */
    ARRAY(uint64_t) function_starts; /* of such code, which has no index of them */
    /* The sampling thread's: */
    Elf *elf;
    Dwarf_CFI *call_frames;
    struct go_table go;
    struct map rules;  /* for unwinding, by address */
    uint64_t jit_list; /* where it has such a descriptor, or 0 */
    bool has_sought_list;
    int64_t used_ns;
    int64_t deleted_ns; /* when its file was found to have no name; 0 while it has one */
    /* The writing thread's: */
    bool has_tried_symbols;
    struct symbols *symbols;
    struct function_table functions;
    call_list calls;
    struct map places; /* runs of the calls, by address */
};

typedef ARRAY(struct module *) module_list;

struct modules {
    int64_t asked_ns;
    struct map by_file; /* of pointers */
};

/* Finds or opens the file at `source`, which the process knows as `path`. */
struct module *modules_open(struct modules *modules, const char *path, const char *source, const struct stat *status);
/* For a file that cannot be reached. It is copied from the process, which has its code at that address, and is only a
 * name if that fails. */
struct module *modules_open_loaded(struct modules *modules, const char *path, uint64_t inode, pid_t pid, uint64_t code,
                                   uint64_t file_offset);
/* For code that a compiler inside the process has made. NULL if that cannot be read. */
struct module *modules_open_object(struct modules *modules, pid_t pid, struct remote_object object,
                                   uint64_t descriptor);
/* The code that the kernel maps into every process. */
struct module *modules_open_vdso(struct modules *modules);
/* Moves those that should be closed to `unused`. Returns whether any that stays has been deleted. */
bool modules_sweep(struct modules *modules, int64_t now_ns, module_list *unused);
void modules_free(struct modules *modules);
void module_free(struct module *module);

/* These two take NULL. */
static inline struct module *module_hold(struct module *module)
{
    if (module)
        __atomic_add_fetch(&module->users, 1, __ATOMIC_RELAXED);
    return module;
}

static inline void module_release(struct module *module)
{
    if (module)
        __atomic_sub_fetch(&module->users, 1, __ATOMIC_RELEASE); /* modules_sweep() acquires it */
}

/* Addresses are those that the file gives, before it is loaded. */
uint64_t module_address_of(const struct module *module, uint64_t file_offset);
/* NULL unless the file holds that many bytes there. */
const uint8_t *module_bytes(const struct module *module, uint64_t address, size_t size);
/* Where the function around the address starts, by the index of the unwind table; 0 if there is none. */
uint64_t module_function_start(const struct module *module, uint64_t address);
/* The caller closes them. NULL if its file cannot be read. */
struct symbols *module_open_symbols(const struct module *module);
/* For the writing thread. They are opened again when they are needed. */
void module_close_symbols(struct module *module);
/* Whether the module defines the symbol for others. */
bool module_find_export(struct module *module, const char *name, GElf_Sym *symbol);
