/* Reads from /proc how each thread's time has gone, and where those stand that are blocked. */
#pragma once

#include "core/sample/watch.h"

/* One round over all processes. It finds new threads and children, removes those that the previous round found ended,
 * and moves the batch's settled time on. */
void polling_go_round(struct watch *watch, uint64_t round);
/* Adds the thread's children that are not yet known. */
void polling_find_children(struct watch *watch, struct watched_process *parent, pid_t pid, pid_t tid);
/* NULL if it is watched already, or has ended. */
struct watched_process *polling_add_child(struct watch *watch, struct watched_process *parent, pid_t child);
