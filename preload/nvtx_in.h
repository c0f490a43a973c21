/* zprof as an NVTX tool. Each executable and library has an NVTX instance of its own, whose tables are filled here. */
#pragma once

#include "core/records.h"

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

/* Points the module's slots at `functions`, which is indexed by callback id and may have gaps. */
void nvtx_fill_module(const NvtxExportTableCallbacks *callbacks, NvtxCallbackModule module,
                      const NvtxFunctionPointer *functions, size_t count);

struct narrowed {
    char text[NAME_MAX_BYTES + 8]; /* a character over the limit, so that cutting a name is still counted */
};

/* A wide string as UTF-8, whatever the locale. */
const char *narrow(const wchar_t *wide, struct narrowed *buffer);
