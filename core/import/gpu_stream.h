/* Writes a process's GPU work, its changes in GPU memory and its readings of hardware counters as one stream. */
#pragma once

#include "core/import/model.h"

void import_sort_gpu_records(struct imported_process *process);
/* Writes and forgets those before `until_ns`, once they are sorted. */
void import_write_gpu_stream(struct import *import, struct imported_process *process, int64_t until_ns);
