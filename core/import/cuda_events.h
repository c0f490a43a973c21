/* Reads CUDA and HIP calls and GPU work by the conventions of PyTorch's Kineto, which zprof's own traces follow. */
#pragma once

#include "core/import/model.h"

/* Each returns false, and does nothing, unless the event is of its kind. */
bool import_cuda_call(struct import *import, struct event *event);
bool import_cuda_sync(struct import *import, const struct event *event);
bool import_gpu_work(struct import *import, struct event *event);
bool import_gpu_memory(struct event *event);

/* Other tools give no handles, so they are made up, clear of the numbers that stand for default streams. */
#define MADE_UP_HANDLE (UINT64_C(1) << 56)
uint64_t stream_handle(uint32_t device, uint32_t context, uint32_t stream);
/* A call of which only the name is known so far. */
struct cuda_call import_call_named(struct import *import, name_id name);
/* From "HtoD", "H2D", "HostToDevice" or "HOST_TO_DEVICE" anywhere in the text. */
enum copy_direction copy_direction_in(const char *text);
/* From the word that the text starts with, in any case. It may be NULL. */
enum memory_kind memory_kind_at(const char *text);

/* Gives a call what only its GPU work or its cuda_sync event shows, and the work what only the call does. The
 * work must be sorted. */
void import_complete_call(const struct import *import, struct imported_process *process, struct cuda_call *call);
