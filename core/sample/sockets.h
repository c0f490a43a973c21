/* What a socket is connected to, by the kernel's sock_diag. That shows only this process's network namespace. */
#pragma once

#include "core/containers.h"
#include "core/sample/channel_keys.h"

/* A zeroed one is empty. */
struct sockets {
    int diag; /* one more than its descriptor */
    struct map by_inode;
    struct time_budget budget;
};

/* `link` is a descriptor's path in /proc. */
struct channel_end socket_describe(struct sockets *sockets, const char *link, uint64_t inode);
void sockets_free(struct sockets *sockets);
