/* Reads an asyncio loop's tasks and connections from outside, and says what each task waits for. */
#pragma once

#include "core/stacks/event_loop.h"

#define MOST_AWAITS 128

#define LONGEST_SLEEP_SECONDS 1e6

struct timer {
    int64_t set_ns, due_ns;
};

/* Also stands for a greenlet. */
struct task {
    struct call calls[MOST_AWAITS]; /* outermost first */
    size_t count;
    uint64_t future, argument;   /* what it awaits, and its innermost call's first */
    uint64_t frame, outer_frame; /* of that call, and of the outermost */
    uint64_t callback;           /* for its end; 0 if nobody awaits it */
    enum awaited awaited;
    int wanted_locks; /* of a greenlet: how many it holds that others wait for */
    bool is_own;      /* it runs code of the program's */
    bool is_handler;  /* a server started it for a client */
};

/* Notes whether the loop serves clients, and whether it has connections of its own. */
void asyncio_read_channels(struct event_loop *loop, struct python_objects *objects);
/* Fills the loop's `tasks`. `frame` is that of its round. */
void asyncio_list_tasks(struct event_loop *loop, const struct python_reader *reader, uint64_t frame);
/* Takes one of those. False unless it is a suspended task of this loop. */
bool asyncio_read_task(const struct event_loop *loop, const struct python_reader *reader, uint64_t listed,
                       struct task *task);
/* `wait_for(reader.read())` and `gather(sleep(1))` start tasks that run none of the program's code. Such a task is
 * taken as a part of the one that waits for it. */
void asyncio_add_child(struct event_loop *loop, const struct python_reader *reader, struct task *task);
/* Whether one of the first locals of its outermost call is that queue, or for 0 any queue. */
bool asyncio_has_queue(const struct python *python, const struct task *task, uint64_t queue);
