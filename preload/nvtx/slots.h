/* Each executable and library has an NVTX instance of its own, whose tables of functions a tool fills. */
#pragma once

#include "core/base.h"

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

/* Points the module's slots at `functions`, which is indexed by callback id. A gap leaves its slot as it is. */
static inline void nvtx_fill_module(const NvtxExportTableCallbacks *callbacks, NvtxCallbackModule module,
                                    const NvtxFunctionPointer *functions, size_t count)
{
    NvtxFunctionTable table;
    unsigned size;
    if (!callbacks->GetModuleFunctionTable(module, &table, &size))
        return;
    /* The table ends with an empty entry; `size` counts the entries before it, or one fewer in older versions. */
    for (size_t id = 1; id < count && id <= size && table[id]; id++) {
        if (functions[id])
            *table[id] = functions[id];
    }
}
