#include "core/sample/system_calls.h"

#include <sys/syscall.h>

static struct call_meaning meaning_of_poll(uint64_t descriptors)
{
    return (struct call_meaning){descriptors ? STATE_IO : STATE_SLEEP, descriptors > 0};
}

struct call_meaning system_call_meaning(const struct task_call *call, const struct interpreter *interpreter)
{
    switch (call->number) {
    case SYS_futex:
        if (interpreter_has_futex(interpreter, call->arguments[0]))
            return (struct call_meaning){STATE_GIL, false};
        return (struct call_meaning){STATE_LOCK, true};
    case SYS_flock:
    case SYS_fcntl:
    case SYS_semop:
    case SYS_semtimedop:
        return (struct call_meaning){STATE_LOCK, false};
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
        return (struct call_meaning){STATE_SLEEP, false};
#ifdef SYS_poll
    case SYS_pause:
#endif
    case SYS_rt_sigsuspend:
    case SYS_rt_sigtimedwait:
        return (struct call_meaning){STATE_SLEEP, true};
    case SYS_wait4:
    case SYS_waitid:
        return (struct call_meaning){STATE_CHILD, true};
#ifdef SYS_poll
    case SYS_poll:
#endif
    case SYS_ppoll:
        return meaning_of_poll(call->arguments[1]);
#ifdef SYS_poll
    case SYS_select:
#endif
    case SYS_pselect6:
        return meaning_of_poll(call->arguments[0]);
#ifdef SYS_poll
    case SYS_epoll_wait:
#endif
    case SYS_epoll_pwait:
    case SYS_accept:
    case SYS_accept4:
        return (struct call_meaning){STATE_IO, true};
#ifdef SYS_poll
    case SYS_vfork:
#endif
    case SYS_clone:
    case SYS_execve:
    case SYS_exit:
    case SYS_exit_group:
    case SYS_mmap:
    case SYS_munmap:
    case SYS_mprotect:
    case SYS_madvise:
    case SYS_brk:
    case SYS_restart_syscall:
    case -1: /* a page fault, or a stop */
        return (struct call_meaning){STATE_OTHER, false};
    default:
        return (struct call_meaning){STATE_IO, false};
    }
}
