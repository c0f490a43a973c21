/* Tells the kernel's time for handing out and taking back pages from its time in other system calls. */
#pragma once

#include "core/sample/watch.h"

/* Whether a thread's counts of faults are needed, since no sample shows where it entered the kernel. */
static inline bool page_faults_go_by_count(const struct watch *watch)
{
    return watch->method != METHOD_PERF || !watch->sees_kernel;
}

/* At each poll of a thread that has run. */
void page_faults_count(struct watched_thread *thread, const struct task_status *status, bool is_first);
/* The part of a sample's time in the kernel that was for pages. */
int64_t page_faults_take(const struct watch *watch, struct watched_thread *thread, const struct raw_sample *raw,
                         int64_t kernel_ns);
