/* The stream of GPU records, which arrive late, unordered and on any thread. The caller leaves out those whose launch
 * lay outside the capture window. */
#pragma once

#include "core/records.h"

void gpu_stream_write_works(const struct gpu_work *works, size_t count);
void gpu_stream_write_memory(const struct gpu_memory *memory);
/* An observation, which is no event. */
void gpu_stream_write(enum record_type type, const void *body, size_t body_size);
void gpu_stream_after_fork(void);
