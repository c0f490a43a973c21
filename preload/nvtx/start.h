/* A child that is forked while another thread starts an NVTX instance waits for ever at its first NVTX call. A tool
 * makes that start a hundred times longer, so a fork waits for it. A start that begins or lasts even so is undone. */
#pragma once

/* NVTX has asked for its tool's path, which is the first that can be seen of its start. */
void nvtx_start_begin(const void *caller);
/* The slots are filled, so that calls no longer lead to the start. */
void nvtx_start_end(void);
/* Before a fork. */
void nvtx_start_wait(void);
void nvtx_start_after_fork(void);
