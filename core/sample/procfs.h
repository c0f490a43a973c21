/* What /proc says of a thread, without stopping it. */
#pragma once

#include "core/containers.h"

#include <sys/types.h>

enum task_file { TASK_TIMES, TASK_CALL, TASK_STATUS, TASK_FILES };

/* The files stay open while there are descriptors to spare. Start it with only the ids set. */
struct task {
    pid_t pid, tid;
    int files[TASK_FILES]; /* each one more than its descriptor */
    bool met_shortage;     /* the last read failed for lack of memory or descriptors, so the thread may live on */
};

struct task_status {
    char name[32];
    char state;
    pid_t parent;
    int exit;                   /* of a zombie, as wait() would give it */
    int64_t user_ns, kernel_ns; /* in steps of 10 ms */
    uint64_t thread_count, memory_size;
    uint64_t faults, resident_pages; /* the second is the whole process's */
    uint64_t layout;                 /* changes with an exec; 0 if it is hidden, or the process is between programs */
};

struct task_times {
    int64_t cpu_ns, queued_ns; /* the second grows only when the thread gets a CPU */
    uint64_t turns;
};

struct task_call {
    long number; /* negative outside a system call, as in a page fault */
    uint64_t arguments[6], sp, pc;
};

typedef ARRAY(pid_t) pid_list;

/* Lets this process open as many files as it may. */
void procfs_raise_file_limit(void);
/* Half of the descriptors are left for modules and recordings. */
bool procfs_may_keep(int fd);
/* These two return false once the thread is gone, or at a shortage. */
bool task_read_status(struct task *task, struct task_status *status);
bool task_read_times(struct task *task, struct task_times *times);
enum task_activity {
    TASK_RUNS,
    TASK_IS_IN_CALL,
    TASK_IS_HIDDEN
} task_read_call(struct task *task, struct task_call *call);
/* gVisor does not. */
bool procfs_shows_calls(void);
void task_close(struct task *task);

/* These two add to the list. */
void procfs_list_threads(pid_t pid, pid_list *tids);
void procfs_list_children(pid_t pid, pid_t tid, pid_list *pids);

/* The id by which a thread knows itself, which differs in another PID namespace. */
struct inner_id {
    pid_t id;
    int namespaces; /* in which it has an id, from ours inwards; 0 if that is not known */
} procfs_inner_id(pid_t pid, pid_t tid);
/* What names the process's PID namespace, on the heap; NULL if that is not known. */
char *procfs_pid_namespace(pid_t pid);
/* Of all its threads together. */
uint64_t procfs_count_faults(pid_t pid);
/* The value that it was started with, on the heap; NULL if there is none. */
char *procfs_variable(pid_t pid, const char *name);
/* The address that the process shows under this name, as core/sample_ring.h says; 0 if there is none. */
uint64_t procfs_shown_address(pid_t pid, const char *name);
/* False if /proc is not there, or is another PID namespace's, whose ids mean other processes. */
bool procfs_is_ours(void);
