/* The executables and libraries that sampled processes map. Each file is opened once, and stays open. */
#pragma once

#include "core/containers.h"
#include "sinks/libdw.h"

#include <sys/stat.h>

struct module {
    /* Fixed once it is open: */
    char *path;
    const char *name;
    const uint8_t *image; /* the file's bytes; NULL if it could not be read */
    size_t size;
    ARRAY(GElf_Phdr) segments;
    /* The sampling thread's: */
    Elf *elf;
    Dwarf_CFI *call_frames;
    struct map rules; /* for unwinding, by address */
    /* The writing thread's: */
    int fd; /* negative once the symbols have taken it */
    struct symbols *symbols;
    struct map places; /* by address */
};

struct modules {
    struct map by_file; /* of pointers */
};

/* Finds or opens the file at `source`, which the process knows as `path`. Without a `status` it is only a name. */
struct module *modules_open(struct modules *modules, const char *path, const char *source, const struct stat *status);
/* The code that the kernel maps into every process. */
struct module *modules_open_vdso(struct modules *modules);
void modules_free(struct modules *modules);

/* Addresses are those that the file gives, before it is loaded. */
uint64_t module_address_of(const struct module *module, uint64_t file_offset);
/* NULL unless the file holds that many bytes there. */
const uint8_t *module_bytes(const struct module *module, uint64_t address, size_t size);
/* Where the function around the address starts, by the index of the unwind table; 0 if there is none. */
uint64_t module_function_start(const struct module *module, uint64_t address);
/* Where the call that ends at the address leads, if it is a direct one; else 0. */
uint64_t module_call_target(const struct module *module, uint64_t return_address);
/* Whether the module defines the symbol for others. */
bool module_find_export(struct module *module, const char *name, GElf_Sym *symbol);
