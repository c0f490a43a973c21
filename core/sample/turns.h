/* Turns the kernel's switch records into turns: when each thread blocked, where, and who woke it. A switch has no
 * stack, so a thread that has blocked is looked at soon after. One that was missed is taken to have waited where it did
 * for about as long before. */
#pragma once

#include "core/sample/batch.h"
#include "core/sample/perf.h"
#include "core/sample/wakers.h"

struct watch;
struct watched_process;
struct watched_thread;

/* A place where a thread has been found blocked. */
struct wait_site {
    uint64_t hash;
    struct raw_sample *stack;
    struct wait_target target;
    int64_t timeout_ns, length_ns, used_ns; /* of its latest wait */
    uint32_t times_seen;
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

/* Turns are told up to this long after they happen. */
#define TURN_DELAY_NS (30 * NS_PER_MS)

void turns_start(struct watch *watch, struct perf *perf);
/* Takes any record. A fork's or an exec's process is the new one. */
void turns_take(struct watch *watch, struct watched_process *process, const struct perf_record *record);
/* After the rings have been drained. Returns how soon that should be done again. */
int64_t turns_catch_up(struct watch *watch, int64_t now_ns);
/* A copy of the stack where the thread is known to be blocked, or NULL. */
struct raw_sample *turns_copy_wait(const struct watched_thread *thread);
void turns_remove_thread(struct watch *watch, struct watched_process *process, struct watched_thread *thread,
                         int64_t ns);
uint32_t turns_key(const struct turns *turns, pid_t tid);
void turns_free(struct turns *turns);
