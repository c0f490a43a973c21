/* What a blocked thread waits for. wait_targets.h reads it. */
#pragma once

#include "core/sample/procfs.h"

enum target_kind {
    TARGET_NOTHING, /* no thread can end it: a sleep, a disk, a terminal, a page fault */
    TARGET_FUTEX,
    TARGET_CHANNEL, /* pipes, sockets or event descriptors, also through poll, select and epoll */
    TARGET_THREAD,  /* its end, as in pthread_join */
    TARGET_CHILD,   /* likewise, or its exec after a vfork */
    TARGET_SIGNAL,
    TARGET_FILE_LOCK, /* flock, fcntl, a System V semaphore or a message queue, which any process may hold */
};

#define TARGET_MAX_CHANNELS 64

struct wait_target {
    enum target_kind kind;
    pid_t pid; /* the waiter's */
    /* The tid of the mutex's owner, of the writer that holds a read-write lock, or of the thread or child that is
     * joined; 0 if it is not known, or any child will do. It is in the waiter's PID namespace. */
    pid_t holder;
    pid_t named_holder;   /* by a mutex, even if that thread is gone or is the waiter */
    uint64_t address;     /* of a futex */
    bool is_shared;       /* other processes can wake the futex: it is not private, and lies in shared memory */
    bool is_mutex;        /* by glibc's protocol for mutexes and read-write locks */
    bool is_serving;      /* it waits for clients: on a listening socket, or to read one that was accepted from it */
    int64_t timeout_ns;   /* counted from the start of the call; 0 if it has none, or has a deadline */
    int64_t deadline_ns;  /* on CLOCK_MONOTONIC; 0 if it has none */
    int64_t seen_ns;      /* when it was read */
    size_t channel_count; /* 0 for a socket whose peer is on another machine */
    uint64_t channels[TARGET_MAX_CHANNELS]; /* what a process must hold to end the wait */
};
