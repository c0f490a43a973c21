/* The loaded modules that call sites pass through, as dictionary entries. Any thread may call these. */
#pragma once

#include "core/records.h"

enum library_owner { LIBRARY_OF_USER, LIBRARY_CUDA_CORE, LIBRARY_CUDA_TOOLKIT };

struct site_module {
    uintptr_t start, end, base;
    name_id id; /* 0 if the address lies in no module, as generated code does */
    enum library_owner owner;
};

/* Among those met before. It takes no lock. */
bool site_modules_recall(uintptr_t address, struct site_module *module);
/* These two take the loader's lock. */
struct site_module site_modules_learn(uintptr_t address);
/* Another library may now lie where an unloaded one did. Returns whether a module has ever been forgotten. */
bool site_modules_forget_unloaded(void);
