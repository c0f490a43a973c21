/* The file through which a job's processes, `zprof control` and the sampler agree on the capture window. All of them
 * map it, and all zeroes are a valid start. Times are CLOCK_MONOTONIC's. Nothing here allocates. */
#pragma once

#include "core/base.h"

#include <sys/types.h>

/* A recording thread looks for orders at least this often. An order is given so far ahead that all have seen it. */
#define CONTROL_POLL_NS (10 * NS_PER_MS)
#define CONTROL_NOTICE_NS (25 * NS_PER_MS)

/* The thread that the marks of `zprof control` are on. No real one has so high a number. */
#define CONTROL_TID 999999999

struct window_edge {
    int64_t ns;
    uint32_t pid;
    uint8_t opens;
    uint8_t any_is_open; /* afterwards, of the processes that keep windows of their own */
};

/* The same for all processes of one run on one machine. */
struct job_identity {
    int64_t run_start_ns;
    uint64_t boot;
};

struct control {
    struct job_identity job;
    uint64_t order_count, edge_count, open_processes;
    /* The newest of each, in circles. */
    struct window_edge orders[64]; /* from `zprof control` */
    struct window_edge edges[188]; /* from programs' start and stop calls, and from their frames */
};

struct job_identity job_identity_here(int64_t run_start_ns);
/* Maps the file of a recording or of a folder of them, and creates it if need be. With a `run_start_ns` of 0, the job
 * is left for its processes to fill in. NULL, with errno set, on failure. */
struct control *control_open(const char *folder, int64_t run_start_ns);
void control_close(struct control *control);
/* Calls `visit` for each recording beside `path` that is of this job and user, until it returns false. */
void control_visit_job(const char *path, struct job_identity job,
                       bool (*visit)(int parent, const char *name, void *context), void *context);

/* One caller at a time. */
void control_add_order(struct control *control, int64_t ns, bool opens);
/* The first order after `ns`, and the last up to it. Their `ns` is 0 if there is none. */
struct window_edge control_order_after(const struct control *control, int64_t ns);
struct window_edge control_order_until(const struct control *control, int64_t ns);
/* Each process that adds edges must begin with an opening, and take turns. */
void control_add_edge(struct control *control, int64_t ns, bool opens);
/* The last edge of any process up to `ns`. */
struct window_edge control_edge_until(const struct control *control, int64_t ns);

/* When ZPROF_DELAY and ZPROF_DURATION begin and end; 0 is no bound. They count from the start of the run, so that all
 * of its processes capture the same stretch. */
struct timed_window {
    int64_t from_ns, until_ns;
};
struct timed_window timed_window_of_run(int64_t run_start_ns);

/* For whoever measures from outside, with the job's settings: whether the process was to be recorded at that time.
 * One that keeps no window of its own follows those that do. It makes no system call. */
bool control_window_is_open(const struct control *control, pid_t pid, int64_t ns);
