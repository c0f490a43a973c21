/* The kernel's sampling of threads on the CPU: an inherited event and a ring for each CPU. */
#pragma once

#include "core/stacks/cfi.h"
#include "core/stacks/mappings.h"

#include <poll.h>

struct perf_ring;
struct perf_pending;
typedef ARRAY(int) descriptor_list;

struct perf {
    int64_t period_ns;
    int64_t ring_ns; /* in which a busy CPU fills its ring */
    int64_t drained_ns;
    bool awaits_exec, hides_switches;
    bool sees_kernel; /* else samples that fall there are left out */
    ARRAY(struct perf_ring) rings;
    ARRAY(struct pollfd) wakers; /* one for each ring: readable once it has a sample that cannot be foreseen */
    descriptor_list other_events;
    descriptor_list switch_events; /* apart from the samples', so that they can be turned off */
    descriptor_list fault_events;
    bool wants_faults;
    ARRAY(struct perf_pending) pending;
};

struct perf_record {
    enum {
        PERF_IS_SAMPLE,
        PERF_IS_FAULT,
        PERF_IS_LOSS,
        PERF_IS_MAPPING,
        PERF_IS_FORK, /* of a thread too */
        PERF_IS_EXEC,
        PERF_IS_EXIT,
        PERF_IS_SWITCH_IN,
        PERF_IS_PREEMPTION,
        PERF_IS_BLOCK
    } kind;
    int cpu;
    pid_t pid, tid;
    int64_t ns;
    int64_t period_ns; /* of the timer that took the sample */
    uint64_t address;  /* of a fault */
    bool is_in_kernel;
    struct registers registers; /* none are known if the thread has left its program */
    struct stack_memory stack;
    uint64_t lost;
    struct mapping mapping;
    pid_t parent_pid, parent_tid;
    const char *program;
};

/* Samples the thread and all that it starts from now on. With `awaits_exec`, only its later children are, from
 * their exec. `period_ns` is set before. Returns 0 or an errno. */
int perf_follow(struct perf *perf, pid_t tid, bool awaits_exec);
/* Gives all that has come, in time order. */
void perf_drain(struct perf *perf, void (*take)(void *context, struct perf_record *record), void *context);
/* When to drain again, so as to get the next sample soon after it is taken. */
int64_t perf_next_sample_ns(const struct perf *perf, int64_t now_ns);
/* The time on the CPU that a sample now stands for. */
int64_t perf_sample_ns(const struct perf *perf);
/* How many page faults a sample of them stands for. */
unsigned perf_faults_per_sample(const struct perf *perf);
void perf_show_switches(struct perf *perf, bool shows);
void perf_close(struct perf *perf);
