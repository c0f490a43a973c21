/* The stream of GPU records, which arrive late, unordered and on any thread. The caller leaves out those whose launch
 * lay outside the capture window. */
#pragma once

#include "core/records.h"

void gpu_stream_write_work(const struct gpu_work *work);
void gpu_stream_write_memory(const struct gpu_memory *memory);
void gpu_stream_after_fork(void);
