/* The processes and threads that the sampling thread follows. */
#pragma once

#include "core/control.h"
#include "core/sample/batch.h"
#include "core/sample/memory_limit.h"
#include "core/sample/memory_state.h"
#include "core/sample/procfs.h"
#include "core/sample/quotas.h"
#include "core/sample/turn_state.h"
#include "core/sample/wake_log.h"
#include "core/stacks/deep_stacks.h"
#include "core/stacks/goroutines.h"
#include "core/stacks/interpreter.h"
#include "core/stacks/jit_objects.h"

enum method { METHOD_PERF, METHOD_SIGNAL, METHOD_POLLING, METHOD_NONE /* only the GPUs' counters are read */ };

/* Of one process. Its threads may change their cores, so the set that holds while they queue is voted in. */
struct usable_cores {
    uint32_t hash, looks;
    int64_t lead_ns;
};

/* Of the job. A zeroed one knows nothing yet. */
struct cpu_limits {
    struct quotas quotas;
    uint64_t cgroups_hash; /* of the latest process that was asked */
    int64_t looked_ns, told_ns;
};

/* What it takes to say how a process ended. */
struct process_end {
    uint32_t looks;
    int64_t next_look_ns;
    int pidfd; /* one more than it */
};

struct watched_thread {
    struct task task;
    struct task_times times; /* at the last poll */
    int64_t polled_ns;       /* 0 before the first */
    int64_t kernel_ns;
    int64_t voted_ns; /* for its process's usable cores */
    uint64_t faults, resident_pages;
    int64_t owed_fault_ns; /* what its faults should have cost, and no sample has been flagged for yet */
    uint32_t active_polls, quiet_polls;
    bool has_ended, may_have_forked;
    bool is_go_monitor;
    uint64_t goroutine; /* the address of the one that it was last seen to run, if others can wait for its end */
    bool was_sampled;   /* since the last poll */
    /* Time that the kernel has counted and no sample stands for yet: */
    int64_t owed_cpu_ns, owed_kernel_ns, owed_queue_ns, owed_blocked_ns;
    struct raw_sample *wait; /* where it is blocked, with the time that has not been told */
    int64_t wait_began_ns;
    call_list last_work; /* its latest Python stack on the CPU */
    remote_footprint footprint;
    pid_t inner_tid; /* 0 until Python needs it */
    pid_t shown_tid; /* in the recording */
    python_frames python_frames;
    struct stack_history history;
    struct thread_turns turns;
    char name[32];
};

struct watched_process {
    pid_t pid, parent_pid;
    pid_t shown_pid; /* in the recording; 0 until it has a thread */
    bool shows_inner_ids;
    uint32_t subject;
    int64_t began_ns, mappings_read_ns;
    int64_t refused_ns; /* since when its memory has been closed to us, or 0 */
    struct task leader;
    uint64_t layout, memory_size;
    struct map threads; /* of pointers, by tid */
    uint32_t named_threads, children;
    bool is_forked;  /* it has not called exec */
    bool was_found;  /* its times so far are left out: they came before the sampling, or before an exec */
    bool is_ignored; /* one of zprof's own jobs */
    bool has_ended, has_stale_mappings;
    uint32_t notes;        /* a bit for each sampling_fact that has been told */
    uint32_t auto_changes; /* of the mappings, when they were last searched for what ZPROF_AUTO knows */
    unsigned unused_sources;
    uint64_t signal_slots_read;
    struct usable_cores cores;
    char program[32];
    struct wake_log wakes;
    struct process_memory memory;
    struct process_end end;
    struct mappings mappings;
    struct jit_objects jit_objects;
    struct interpreter interpreter;
    struct goroutines goroutines;
};

struct watch {
    enum method method;
    int64_t period_ns;
    bool sees_kernel;        /* the samples on the CPU say when they are in the kernel */
    bool reads_late;         /* some stacks are read from their threads, and so as soon after the sample as can be */
    bool meets_hosts;        /* the processes record too, under the ids that they know themselves by */
    struct control *control; /* NULL if the window is always open */
    struct map processes;    /* of pointers, by pid */
    size_t thread_count;
    uint32_t subjects;
    struct batch batch;
    struct cpu_limits cpu_limits;
    bool follows_memory;
    struct memory_limit memory_limit; /* of the latest process that was asked */
    struct turns turns;
    void (*forget_thread)(struct watch *, struct watched_process *, struct watched_thread *,
                          int64_t ns); /* its turns */
    struct modules modules;
    struct function_table functions; /* Python's, which outlive their processes */
    /* For the capture that is being taken: */
    struct remote remote;
    struct native_stack native;
    struct python_stack python;
};

/* So much time on the CPU without a sample means that the kernel or the host takes none of this thread. */
static inline bool watch_misses_samples(const struct watch *watch, const struct watched_thread *thread)
{
    int64_t unsampled_ns = thread->was_sampled ? 0 : thread->owed_cpu_ns - thread->owed_kernel_ns;
    return watch->method == METHOD_POLLING || unsampled_ns > MAX(25 * watch->period_ns, 50 * NS_PER_MS);
}

struct watched_process *watch_find(const struct watch *watch, pid_t pid);
/* A child starts with its parent's program. `parent` is NULL for the first process. */
struct watched_process *watch_add(struct watch *watch, pid_t pid, struct watched_process *parent, int64_t ns);
void watch_note_exec(struct watch *watch, struct watched_process *process, const char *program, int64_t ns);
void watch_name_program(struct watch *watch, struct watched_process *process, const char *program);
void watch_remove(struct watch *watch, struct watched_process *process, int64_t ns);
/* Finds or adds it. */
struct watched_thread *watch_thread(struct watch *watch, struct watched_process *process, pid_t tid);
/* For the id that a thread knows itself by. Returns 0 for one that is not watched yet. */
pid_t watch_outer_tid(const struct watched_process *process, pid_t tid);
void watch_remove_thread(struct watch *watch, struct watched_process *process, struct watched_thread *thread,
                         int64_t ns);

/* The library's threads: their work counts, and their waits do not. Likewise Go's monitor, which wakes so often that it
 * would be taken for the waker of other threads. */
bool watch_is_own_thread(const struct watched_thread *thread);

/* True once for each note. */
bool watch_is_first_note(struct watched_process *process, enum sampling_fact note);
/* Takes the text, which is on the heap. */
void watch_tell_fact(struct watch *watch, const struct watched_process *process, enum fact_subject about, uint64_t key,
                     char *text);
/* Passes on a copy of the raw sample, with the time that the thread has been queued. */
void watch_tell(struct watch *watch, struct watched_thread *thread, const struct raw_sample *raw);
/* Tells what is left of the thread's wait, if it is in one, and forgets that. */
void watch_end_wait(struct watch *watch, struct watched_thread *thread);
bool watch_captures(const struct watch *watch, const struct watched_process *process, int64_t ns);
