/* What turns.h remembers of each thread, and of the run. */
#pragma once

#include "core/sample/batch.h"
#include "core/sample/perf.h"
#include "core/sample/wakers.h"

/* A place where a thread has been found blocked. */
struct wait_site {
    uint64_t hash;
    struct raw_sample *stack;
    struct wait_target target;
    int64_t timeout_ns, length_ns, used_ns, timer_set_ns, timer_due_ns; /* of its latest wait */
    uint32_t times_seen;
    bool follows_end; /* of a goroutine, the latest time */
    struct votes votes;
};

struct thread_turns {
    enum { THREAD_UNFOLLOWED, THREAD_RUNS, THREAD_IS_QUEUED, THREAD_IS_BLOCKED, THREAD_HAS_ENDED } state;
    int64_t since_ns;
    ARRAY(struct wait_site) sites;
    struct {
        size_t site; /* one more than its index; 0 until it has been looked at */
        int64_t listed_ns, looked_ns, preempted_ns;
        int tries;
        struct task_times times;
        bool is_told;
    } block;
    int64_t preempted_ns, blocked_ns; /* so far */
    uint64_t stints;                  /* likewise */
    int64_t unsampled_ns;             /* on a CPU, less what samples stand for */
    int64_t cpu_ns;                   /* negative unless it was followed from its start */
    float duty;
    uint32_t resumes_due;
};

struct resume;

struct thread_ids {
    pid_t pid, tid;
};

struct turns {
    struct perf *perf; /* NULL without switch records */
    uint32_t salt;
    struct wakers wakers;
    ARRAY(struct resume) resumes;    /* whose wakers have yet to be found */
    ARRAY(struct thread_ids) unseen; /* blocked, and not yet looked at */
    int64_t oversampled_ns;          /* in short threads, and to be taken off the next */
    int64_t window_ns, short_waits_ns, resting_until_ns, rest_ns;
    uint64_t blocks; /* since `window_ns` */
    bool looks_often;
};

static inline uint32_t turns_key(const struct turns *turns, pid_t tid)
{
    return tid ? ((uint32_t)tid + turns->salt) | THREAD_KEY_MARK : 0;
}
