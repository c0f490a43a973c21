/* The channels behind another process's descriptors. They are never opened or copied, which would keep them open. */
#pragma once

#include "core/sample/sockets.h"

#include <sys/types.h>

/* `tid` is any live thread of the process. The end is empty for what no process stands behind, such as a file. */
struct channel_end descriptor_describe(struct sockets *sockets, pid_t tid, int fd, bool *is_epoll);
/* Reads as much of the descriptor's fdinfo as fits. */
void descriptor_read_info(pid_t tid, int fd, char *text, size_t size);
/* The last number on the line of its fdinfo that has this label, or -1. */
long descriptor_info_number(pid_t tid, int fd, const char *label);
