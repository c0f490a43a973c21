/* Finds the thread that ended a wait. The kernel does not say, but it says who was on a CPU at that moment, and the
 * wait's target says who could have. Among several, the one that has usually been there wins. */
#pragma once

#include "core/sample/wait_targets.h"

/* A thread's stretch on a CPU. */
struct stint {
    pid_t pid, parent_pid, tid, shown_tid;
    int64_t in_ns, out_ns; /* the second is 0 while it lasts */
    float duty;            /* the thread's share of the time on a CPU, lately */
    bool began_with_wake, ends_with_block;
};

#define STINTS_KEPT 1024
#define EXITS_KEPT 256
#define VOTES_KEPT 8

struct wakers {
    ARRAY(struct stint) latest; /* by CPU */
    struct stint stints[STINTS_KEPT], exits[EXITS_KEPT];
    uint64_t stint_count, exit_count;
    struct wait_targets targets;
};

/* Who has ended one thread's waits in one place. */
struct votes {
    pid_t tids[VOTES_KEPT];
    float weights[VOTES_KEPT], total;
};

struct wake_question {
    const struct wait_target *target;
    struct votes *votes; /* which the answer is added to */
    pid_t tid;
    int64_t blocked_ns, earliest_ns, latest_ns; /* it was woken between the last two */
    pid_t known_tid;                            /* as its process shows it; 0 if nothing has named the waker */
};

struct waker {
    pid_t tid; /* 0 if it was no thread of the run */
    int64_t ns;
    uint8_t flags; /* enum turn_flag */
};

void wakers_note_in(struct wakers *wakers, int cpu, struct stint stint);
void wakers_note_out(struct wakers *wakers, int cpu, pid_t tid, int64_t ns, bool blocks);
void wakers_note_exit(struct wakers *wakers, struct stint exit);
/* The thread that has just left this CPU, or 0. */
pid_t wakers_predecessor(struct wakers *wakers, int cpu, int64_t ns);
struct waker wakers_find(struct wakers *wakers, const struct wake_question *question);
void wakers_free(struct wakers *wakers);
