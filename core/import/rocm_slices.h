/* The slices of rocprofv3's .pftrace and of rocprof's Chrome trace, which draw calls and GPU work like any other. */
#pragma once

#include "core/import/model.h"

/* Returns false, and does nothing, unless the slice is one of theirs. */
bool import_rocm_slice(struct import *import, const struct event *event);
/* Once the file is read: joins rocprof's GPU work to its calls. */
void import_join_rocprof(const struct import *import, struct imported_process *process);
