#include "preload/process/isolated.h"

#include "core/clock.h"
#include "core/files.h"

#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define STACK_BYTES (8 * MIB)
#define STALLED_NS (300 * NS_PER_MS)
#define LONGEST_NS (20 * NS_PER_SECOND) /* against an allocator whose lock spins */

struct copy {
    const struct job *job;
    struct job_reply reply;
};

static int start_copy(void *context)
{
    /* None of the host's handlers may run here, and a crash must leave no core file. */
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    prctl(PR_SET_DUMPABLE, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    struct copy *shared = context;
    shared->reply = job_perform(shared->job, NULL);
    return 0;
}

static bool finishes(pid_t copy)
{
    clockid_t cpu_clock = CLOCK_MONOTONIC;
    clock_getcpuclockid(copy, &cpu_clock);
    int64_t began_ns = clock_ns(CLOCK_MONOTONIC), moved_ns = began_ns, cpu_ns = 0;
    int status = -1;
    while (waitpid(copy, &status, WNOHANG | __WCLONE) == 0) {
        int64_t now_ns = clock_ns(CLOCK_MONOTONIC), used_ns = clock_ns(cpu_clock);
        if (used_ns != cpu_ns)
            moved_ns = now_ns;
        cpu_ns = used_ns;
        if (now_ns - moved_ns > STALLED_NS || now_ns - began_ns > LONGEST_NS) {
            syscall(SYS_kill, copy, SIGKILL);
            return false;
        }
        clock_sleep(NS_PER_MS);
    }
    return status == 0;
}

void isolated_perform(const struct job *job, struct job_reply *reply)
{
    char *stack = pages_allocate(STACK_BYTES);
    struct copy *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (!stack || shared == MAP_FAILED)
        return;
    shared->job = job;
    /* No fork handlers run, and with no exit signal the host's own wait() and SIGCHLD never see the copy. */
    pid_t copy = clone(start_copy, stack + STACK_BYTES, 0, shared);
    if (copy > 0 && finishes(copy))
        *reply = shared->reply;
}
