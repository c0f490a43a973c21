/* The slices of rocprofv3's .pftrace and of rocprof's Chrome trace, which draw calls and GPU work like any other. */
#pragma once

#include "core/import/model.h"

/* As import_event(), for a format in which their slices may come. */
const char *import_event_or_rocm_slice(struct import *import, struct event *event);
/* Once the file is read: joins rocprof's GPU work to its calls. */
void import_join_rocprof(const struct import *import, struct imported_process *process);
