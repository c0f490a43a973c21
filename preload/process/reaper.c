#include "preload/process/reaper.h"

#include "core/clock.h"
#include "core/exports.h"
#include "core/files.h"
#include "preload/process/jobs.h"
#include "preload/process/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define FIRST_PID_NAMESPACE 0xEFFFFFFCU /* its inode, on every Linux */
#define LARGEST_COPY_KIB (64 * KIB)
#define LOOK_INTERVAL_NS (50 * NS_PER_MS)
#define PATIENCE_NS (2 * NS_PER_SECOND)

static uint64_t status_field(pid_t pid, const char *key, int base)
{
    char path[32], status[3 * KIB];
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    file_read_text(path, status, sizeof status);
    const char *field = strstr(status, key);
    return field ? strtoull(field + strlen(key), NULL, base) : 0;
}

/* Any ancestor may be a subreaper, and that cannot be asked. Those that look out for SIGCHLD are taken to wait. */
static bool orphans_are_reaped(void)
{
    struct stat namespace;
    if (stat("/proc/self/ns/pid", &namespace) != 0 || namespace.st_ino != FIRST_PID_NAMESPACE)
        return false;
    for (pid_t pid = getppid(); pid > 1; pid = (pid_t)status_field(pid, "\nPPid:", 10)) {
        if (!((status_field(pid, "\nSigCgt:", 16) | status_field(pid, "\nSigBlk:", 16)) >> (SIGCHLD - 1) & 1))
            return false;
    }
    return true;
}

static bool note_if_it_traces(const struct exports *program, void *traces)
{
    for (size_t table = 0; table < COUNT_OF(program->relocations); table++) {
        for (size_t index = 0; program->relocations[table].items && index < program->relocations[table].count;
             index++) {
            size_t symbol = ELF64_R_SYM(program->relocations[table].items[index].r_info);
            *(bool *)traces |= symbol && strcmp(program->names + program->symbols[symbol].st_name, "ptrace") == 0;
        }
    }
    return true;
}

/* A tracer waits for hidden children too, until none is left. */
static bool host_is_tracer(void)
{
    bool traces = false;
    exports_visit(note_if_it_traces, &traces);
    return traces;
}

__attribute__((noreturn)) static void become_reaper(struct job job, int reply_pipe)
{
    sigset_t signals;
    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    signal(SIGCHLD, SIG_DFL);
    prctl(PR_SET_NAME, JOB_NAME);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    setsid();
    struct job_reply reply = jobs_run_lasting(job);
    (void)!chdir("/");
    file_write(reply_pipe, &reply, sizeof reply);
    spawn_leave_descriptors(false);
    while (wait(NULL) > 0)
        ;
    /* Its end must find the host ready, since after an exec of the host's it does bring a SIGCHLD. */
    sigemptyset(&signals);
    sigaddset(&signals, JOB_GO_SIGNAL);
    while (!reply.error && getppid() == job.options.host &&
           sigtimedwait(&signals, NULL, &(struct timespec){.tv_nsec = LOOK_INTERVAL_NS}) < 0)
        ;
    _exit(0);
}

static void wait_for(pid_t reaper)
{
    TEMP_FAILURE_RETRY(waitpid(reaper, NULL, __WCLONE));
}

struct job_reply reaper_run(struct job job, pid_t *reaper)
{
    int ends[2];
    *reaper = 0;
    job.options.host = getpid();
    if (orphans_are_reaped() || status_field(getpid(), "\nRssAnon:", 10) > LARGEST_COPY_KIB || host_is_tracer() ||
        pipe2(ends, O_CLOEXEC) != 0)
        return jobs_run_lasting(job);
    pid_t pid = (pid_t)syscall(SYS_clone, 0, NULL, NULL, NULL, NULL);
    if (pid == 0)
        become_reaper(job, ends[1]);
    close(ends[1]);
    struct job_reply reply = {.error = -ECHILD};
    (void)!TEMP_FAILURE_RETRY(read(ends[0], &reply, sizeof reply));
    close(ends[0]);
    if (pid > 0 && reply.error)
        wait_for(pid);
    else if (pid > 0)
        *reaper = pid;
    return reply;
}

static bool is_running(pid_t reaper)
{
    return reaper > 0 && waitpid(reaper, NULL, WNOHANG | __WCLONE) == 0;
}

pid_t reaper_inherit(pid_t reaper)
{
    if (!host_is_tracer() || !is_running(reaper))
        return reaper;
    syscall(SYS_kill, reaper, SIGKILL);
    wait_for(reaper);
    return 0;
}

void reaper_end(pid_t reaper)
{
    if (!is_running(reaper))
        return;
    signal(SIGCHLD, SIG_DFL);
    syscall(SYS_kill, reaper, JOB_GO_SIGNAL);
    for (int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + PATIENCE_NS;
         is_running(reaper) && clock_ns(CLOCK_MONOTONIC) < deadline_ns;)
        clock_sleep(NS_PER_MS / 10);
}
