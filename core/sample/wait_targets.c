#include "core/sample/wait_targets.h"

#include "core/clock.h"
#include "core/sample/channels.h"
#include "core/sample/descriptors.h"
#include "core/sample/futexes.h"
#include "core/stacks/remote.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* Older headers lack these. The numbers are the same on every architecture. */
#define CALL_CLONE3 435
#define CALL_EPOLL_PWAIT2 441
#define CALL_FUTEX_WAITV 449
#define BY_PIDFD 3

#define LONGEST_LIMIT_SECONDS (INT64_C(1) << 32) /* a longer one stands for none */

/* Reads a timespec, or with a `unit_ns` of 1000 a timeval. */
static int64_t read_time(pid_t tid, uint64_t address, int64_t unit_ns)
{
    struct timespec time;
    if (!address || remote_read_once(tid, address, &time, sizeof time) || time.tv_sec < 0 ||
        time.tv_sec >= LONGEST_LIMIT_SECONDS || time.tv_nsec < 0 || time.tv_nsec > NS_PER_SECOND)
        return 0;
    return time.tv_sec * NS_PER_SECOND + time.tv_nsec * unit_ns;
}

static int64_t read_deadline(pid_t tid, uint64_t address, clockid_t clock)
{
    int64_t ns = read_time(tid, address, 1);
    return !ns || clock == CLOCK_MONOTONIC ? ns : MAX(1, ns - clock_ns(clock) + clock_ns(CLOCK_MONOTONIC));
}

static int64_t of_milliseconds(uint64_t argument)
{
    return MAX(0, (int)argument) * NS_PER_MS;
}

static void read_futex(const struct task *task, const struct task_call *call, struct wait_target *target)
{
    int command = (int)call->arguments[1] & FUTEX_CMD_MASK;
    bool is_realtime = call->arguments[1] & FUTEX_CLOCK_REALTIME || command == FUTEX_LOCK_PI;
    if (command == FUTEX_WAIT)
        target->timeout_ns = read_time(task->tid, call->arguments[3], 1);
    else if (command == FUTEX_WAIT_BITSET || command == FUTEX_WAIT_REQUEUE_PI || command == FUTEX_LOCK_PI ||
             command == FUTEX_LOCK_PI_MONOTONIC)
        target->deadline_ns =
            read_deadline(task->tid, call->arguments[3], is_realtime ? CLOCK_REALTIME : CLOCK_MONOTONIC);
    else
        return;
    futex_describe(task, call, target);
}

/* As make does, a program lets SIGCHLD in for the time of a poll in order to learn of its children's ends. */
static void read_signal_mask(pid_t tid, uint64_t address, struct wait_target *target)
{
    uint64_t mask;
    if (address && !remote_read_once(tid, address, &mask, sizeof mask) && !(mask >> (SIGCHLD - 1) & 1))
        channels_add(target, channel_key(KEY_CHILD_OF, target->pid));
}

/* Whoever opens the other end holds nothing until then. */
static void read_open(pid_t tid, int directory, uint64_t address, struct wait_target *target)
{
    enum { PART = 256 };
    char name[2 * PART + 1] = "", path[sizeof name + 48];
    size_t first = PART - address % PART; /* the name may end just before memory does */
    struct iovec parts[] = {remote_part(address, first), remote_part(address + first, PART)};
    remote_read_parts(tid, parts, COUNT_OF(parts), name);
    if (*name == '/' || directory == AT_FDCWD)
        snprintf(path, sizeof path, "/proc/%d/%s/%s", tid, *name == '/' ? "root" : "cwd", name);
    else
        snprintf(path, sizeof path, "/proc/%d/fd/%d/%s", tid, directory, name);
    struct statx file;
    if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_TYPE, &file) == 0 && S_ISFIFO(file.stx_mode))
        channels_add(target, channel_key(KEY_ANYONE, 0));
}

/* Only a thread that sleeps of its own accord is waiting: another is held up by a disk. */
static bool is_asleep(const struct task *task)
{
    struct task copy = {.pid = task->pid, .tid = task->tid};
    struct task_status status;
    bool sleeps = task_read_status(&copy, &status) && status.state == 'S';
    task_close(&copy);
    return sleeps;
}

static void read_descriptors(struct channel_table *table, const struct task *task, const struct task_call *call,
                             struct wait_target *target)
{
    const uint64_t *arguments = call->arguments;
    pid_t tid = task->tid;
    uint64_t mask = 0;
    switch (call->number) {
    case SYS_read:
    case SYS_readv:
    case SYS_preadv2:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_recvmmsg:
        channels_read(table, tid, call, LIST_READ, target);
        break;
    case SYS_accept:
    case SYS_accept4:
        channels_read(table, tid, call, LIST_READ, target);
        target->is_serving = true;
        break;
    case SYS_write:
    case SYS_writev:
    case SYS_pwritev2:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_sendmmsg:
    case SYS_sendfile:
    case SYS_vmsplice:
    case SYS_connect:
        channels_read(table, tid, call, LIST_WRITE, target);
        break;
    case SYS_splice:
    case SYS_tee:
        channels_read(table, tid, call, LIST_READ, target);
        channels_read(table, tid, &(struct task_call){.arguments = {arguments[call->number == SYS_tee ? 1 : 2]}},
                      LIST_WRITE, target);
        break;
    case SYS_openat:
        if (is_asleep(task))
            read_open(tid, (int)arguments[0], arguments[1], target);
        break;
#ifdef SYS_poll
    case SYS_poll:
        channels_read(table, tid, call, LIST_POLL, target);
        target->timeout_ns = of_milliseconds(arguments[2]);
        break;
    case SYS_select:
        channels_read(table, tid, call, LIST_SELECT, target);
        target->timeout_ns = read_time(tid, arguments[4], 1000);
        break;
    case SYS_epoll_wait:
#endif
    case SYS_epoll_pwait:
    case CALL_EPOLL_PWAIT2:
        channels_read(table, tid, call, LIST_READ, target);
        target->timeout_ns =
            call->number == CALL_EPOLL_PWAIT2 ? read_time(tid, arguments[3], 1) : of_milliseconds(arguments[3]);
        mask = call->number == SYS_epoll_pwait || call->number == CALL_EPOLL_PWAIT2 ? arguments[4] : 0;
        break;
    case SYS_ppoll:
        channels_read(table, tid, call, LIST_POLL, target);
        target->timeout_ns = read_time(tid, arguments[2], 1);
        mask = arguments[3];
        break;
    case SYS_pselect6:
        channels_read(table, tid, call, LIST_SELECT, target);
        target->timeout_ns = read_time(tid, arguments[4], 1);
        if (arguments[5])
            remote_read_once(tid, arguments[5], &mask, sizeof mask);
        break;
    default:
        break;
    }
    read_signal_mask(tid, mask, target);
}

static struct channel_table *table_of(struct wait_targets *known)
{
    if (!known->channels)
        known->channels = memory_new(sizeof *known->channels);
    return known->channels;
}

void wait_target_read(struct wait_targets *known, const struct task *task, const struct task_call *call,
                      struct wait_target *target)
{
    const uint64_t *arguments = call->arguments;
    uint64_t flags = arguments[0];
    *target = (struct wait_target){.pid = task->pid, .seen_ns = clock_ns(CLOCK_MONOTONIC)};
    switch (call->number) {
    case SYS_futex:
        read_futex(task, call, target);
        break;
    case CALL_FUTEX_WAITV:
        target->kind = TARGET_FUTEX;
        target->deadline_ns = read_deadline(task->tid, arguments[3], (clockid_t)arguments[4]);
        break;
    case SYS_nanosleep:
        target->timeout_ns = read_time(task->tid, arguments[0], 1);
        break;
    case SYS_clock_nanosleep:
        if (arguments[1] & TIMER_ABSTIME)
            target->deadline_ns = read_deadline(task->tid, arguments[2], (clockid_t)arguments[0]);
        else
            target->timeout_ns = read_time(task->tid, arguments[2], 1);
        break;
    case SYS_wait4:
        target->kind = TARGET_CHILD;
        target->holder = MAX(0, (pid_t)arguments[0]);
        break;
    case SYS_waitid:
        target->kind = TARGET_CHILD;
        if ((int)arguments[0] == BY_PIDFD)
            target->holder = (pid_t)descriptor_info_number(task->tid, (int)arguments[1], "NSpid:");
        target->holder = MAX(0, (int)arguments[0] == P_PID ? (pid_t)arguments[1] : target->holder);
        break;
    case CALL_CLONE3:
    case SYS_clone:
        if (call->number == CALL_CLONE3 && remote_read_once(task->tid, arguments[0], &flags, sizeof flags))
            break;
        target->kind = flags & CLONE_VFORK ? TARGET_CHILD : TARGET_NOTHING;
        break;
#ifdef SYS_poll
    case SYS_vfork:
        target->kind = TARGET_CHILD;
        break;
    case SYS_pause:
#endif
    case SYS_rt_sigsuspend:
    case SYS_rt_sigtimedwait:
        target->kind = TARGET_SIGNAL;
        target->timeout_ns = call->number == SYS_rt_sigtimedwait ? read_time(task->tid, arguments[2], 1) : 0;
        break;
    case SYS_fcntl:
        if ((int)arguments[1] == F_SETLKW || (int)arguments[1] == F_OFD_SETLKW)
            target->kind = TARGET_FILE_LOCK;
        break;
    case SYS_flock:
    case SYS_semop:
    case SYS_semtimedop:
    case SYS_msgrcv:
    case SYS_msgsnd:
        target->kind = TARGET_FILE_LOCK;
        target->timeout_ns = call->number == SYS_semtimedop ? read_time(task->tid, arguments[3], 1) : 0;
        break;
    case SYS_mq_timedreceive:
    case SYS_mq_timedsend:
        target->kind = TARGET_FILE_LOCK;
        target->deadline_ns = read_deadline(task->tid, arguments[4], CLOCK_REALTIME);
        break;
    default:
        read_descriptors(table_of(known), task, call, target);
    }
}

bool wait_target_reaches(struct wait_targets *known, const struct wait_target *target, pid_t pid)
{
    struct holders *holders = &table_of(known)->holders;
    switch (target->kind) {
    case TARGET_NOTHING:
        return false;
    case TARGET_FUTEX:
    case TARGET_THREAD:
        return target->is_shared || pid == target->pid;
    case TARGET_CHILD:
        if (pid == target->holder || pid == target->pid)
            return pid != target->pid;
        return holders_include(holders, pid, channel_key(KEY_CHILD_OF, target->pid), target->seen_ns) &&
               (!target->holder || procfs_inner_id(pid, pid).id == target->holder);
    case TARGET_CHANNEL:
        for (size_t index = 0; index < target->channel_count; index++) {
            if (holders_include(holders, pid, target->channels[index], target->seen_ns))
                return true;
        }
        return false;
    default:
        return true;
    }
}

void wait_targets_free(struct wait_targets *known)
{
    if (known->channels)
        holders_free(&known->channels->holders);
    free(known->channels);
    known->channels = NULL;
}
