/* Calls that change what the process may do, and that zprof must prepare for. */
#include "core/write/drain.h"
#include "core/write/hand_over.h"
#include "core/write/memory_lock.h"
#include "preload/outputs.h"
#include "preload/process/mode.h"
#include "preload/process/next.h"
#include "preload/process/run_folder.h"
#include "preload/process/sandbox.h"

#include <sched.h>
#include <sys/fsuid.h>
#include <sys/mman.h>
#include <unistd.h>

#define WRAPPED(X) X(unshare) X(setns) X(setuid) X(seteuid) X(setreuid) X(setresuid) X(setfsuid) X(chroot) X(mlockall)
FIND_NEXT_AT_LOAD(WRAPPED)

/* The kernel refuses some namespaces to a process with a second thread. */
static void before_changing_namespaces(int flags)
{
    if (!session_is_own_process())
        return;
    drain_stop();
    if (flags & CLONE_NEWPID)
        sandbox_note_pid_namespace();
}

EXPORT int unshare(int flags)
{
    before_changing_namespaces(flags);
    return CALL_NEXT(unshare, flags);
}

EXPORT int setns(int fd, int type)
{
    before_changing_namespaces(type);
    return CALL_NEXT(setns, fd, type);
}

static void before_becoming(uid_t user)
{
    if (user == (uid_t)-1)
        return;
    if (session_is_own_process())
        storage_hand_over(user);
    run_folder_admit(user); /* in the child of a vfork too, for the program that it will run */
}

EXPORT int setuid(uid_t user)
{
    before_becoming(user);
    return CALL_NEXT(setuid, user);
}

EXPORT int seteuid(uid_t user)
{
    before_becoming(user);
    return CALL_NEXT(seteuid, user);
}

EXPORT int setreuid(uid_t real, uid_t effective)
{
    before_becoming(effective);
    return CALL_NEXT(setreuid, real, effective);
}

EXPORT int setresuid(uid_t real, uid_t effective, uid_t saved)
{
    before_becoming(effective);
    return CALL_NEXT(setresuid, real, effective, saved);
}

EXPORT int setfsuid(uid_t user)
{
    before_becoming(user);
    return CALL_NEXT(setfsuid, user);
}

EXPORT int chroot(const char *path)
{
    if (session_is_own_process()) {
        outputs_leave_to_watcher();
        storage_hand_over((uid_t)-1);
    }
    return CALL_NEXT(chroot, path);
}

EXPORT int mlockall(int flags)
{
    return memory_lock_host(NEXT_OF(mlockall), flags);
}
