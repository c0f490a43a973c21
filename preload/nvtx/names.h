/* The names that a program gives its devices and streams through NVTX. */
#pragma once

#include "core/records.h"
#include "preload/nvtx/slots.h"

void nvtx_names_fill_modules(const NvtxExportTableCallbacks *callbacks);
/* Ignores any resource that is neither a device nor a stream. */
void nvtx_names_take_resource(const nvtxResourceAttributes_t *resource, name_id name);
