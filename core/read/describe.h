/* Words and JSON that every output uses for the same things. */
#pragma once

#include "core/read/sink.h"

#include <jansson.h>

/* "HtoD" and the like. */
extern const char *const copy_direction_names[COPY_DIRECTIONS];
/* "Pageable" and the like. */
extern const char *const memory_kind_names[MEMORY_KINDS];
extern const char *const ending_names[];

/* Kineto's name for a copy or a memset, such as "Memcpy HtoD (Pageable -> Device)". */
void describe_transfer(char *name, size_t size, const struct gpu_work *work);
/* The program's metadata, with the description among it. */
json_t *describe_metadata(const struct process *process);
/* Who the process was, how it ended and what it lost. For process_end. */
json_t *describe_process(const struct process *process);
/* A device's properties, always with its "id". */
json_t *describe_device(const struct process *process, uint32_t device);
/* A count as JSON, held below what an integer there can carry. */
json_t *json_count(uint64_t count);
/* For a list of described processes: the first fault that one had with CUPTI; else "ok" if any has GPU data. */
const char *describe_gpu_status(const json_t *processes);
/* The same, a process at a time, starting from GPU_NOT_USED. */
const char *gpu_status_with(const char *so_far, const char *own);
/* An earlier release stored whole command lines. The evidence for their words is gone, so only the first is shown. */
json_t *describe_unchecked_command(const char *command, const struct homes *homes);
