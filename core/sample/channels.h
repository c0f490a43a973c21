/* Turns the descriptors that a system call waits on into a target's channels. */
#pragma once

#include "core/sample/holders.h"

/* A zeroed one is empty. */
struct channel_table {
    struct holders holders;
    struct large_set {
        pid_t tid;
        uint64_t place; /* of the call */
        int64_t expiry_ns;
        struct wait_target target;
    } large_sets[8]; /* that take long to read */
};

enum descriptor_list { LIST_READ, LIST_WRITE, LIST_POLL, LIST_SELECT };

/* The call's first arguments are the list. One to read is a single descriptor, which may be an epoll's. */
void channels_read(struct channel_table *table, pid_t tid, const struct task_call *call, enum descriptor_list list,
                   struct wait_target *target);
/* Adds one, and makes it a wait for channels. */
void channels_add(struct wait_target *target, uint64_t key);
