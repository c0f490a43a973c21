#include "scripts/cli/run/keeper.h"

#include "core/clock.h"
#include "core/files.h"
#include "core/job.h"
#include "scripts/cli/run/group_signals.h"
#include "scripts/cli/run/inherited_pipes.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define BRIEF_NS (50 * NS_PER_MS)
#define BRIEF_CPU_NS (10 * NS_PER_MS)
#define BLIND_POLL_MS 20 /* without a descriptor for its signals */
#define PATIENCE_SECONDS 1

/* Each is answered with the program's state. */
struct request {
    enum { REQUEST_LOOK, REQUEST_START, REQUEST_PASS_ON } kind;
    siginfo_t signal;
    int64_t ns;
};

/* --- In the keeper --- */

static pid_t command; /* `zprof run` */
static int64_t began_ns;

/* Or `pkill zprof` would reach it too, pass for a signal to the group, and not reach the program. */
static void take_another_name(void)
{
    char line[64 * KIB];
    memset(program_invocation_name, 0, file_read_text("/proc/self/cmdline", line, sizeof line));
    prctl(PR_SET_NAME, KEEPER_NAME);
}

/* The pipe closes on a successful exec, and carries errno otherwise. */
static void start_program(struct keeper *keeper)
{
    struct program_state *program = &keeper->program;
    int ends[2];
    keeper->prepare(keeper->context);
    group_signals_forget();
    began_ns = clock_ns(CLOCK_MONOTONIC);
    program->pid = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (program->pid < 0) {
        program->error = errno;
        program->has_ended = true;
        return;
    }
    if (program->pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL); /* the one signal that cannot be passed on */
        int error = getppid() == program->keeper ? keeper->exec(keeper->context) : ESRCH;
        (void)!write(ends[1], &error, sizeof error);
        _exit(1);
    }
    close(ends[1]);
    (void)!TEMP_FAILURE_RETRY(read(ends[0], &program->error, sizeof program->error));
    close(ends[0]);
    take_another_name();
    inherited_pipes_leave();
    if (keeper->far_end != STDERR_FILENO)
        close(STDERR_FILENO);
}

/* Clears away adopted orphans too. */
static void look_at_program(struct program_state *program)
{
    struct rusage usage;
    int status;
    for (pid_t ended; (ended = wait4(-1, &status, WNOHANG, &usage)) > 0;) {
        if (ended != program->pid || program->has_ended)
            continue;
        struct timeval cpu;
        timeradd(&usage.ru_utime, &usage.ru_stime, &cpu);
        program->cpu_ns = cpu.tv_sec * NS_PER_SECOND + cpu.tv_usec * 1000;
        program->peak_bytes = usage.ru_maxrss * (int64_t)KIB;
        program->has_ended = true;
        program->wait_status = status;
        program->was_brief = clock_ns(CLOCK_MONOTONIC) - began_ns < BRIEF_NS && program->cpu_ns < BRIEF_CPU_NS;
    }
    siginfo_t info = {0};
    program->is_stopped = waitid(P_PID, program->pid, &info, WSTOPPED | WNOHANG | WNOWAIT) == 0 && info.si_pid;
}

/* Not what the program sent, nor what it has had already. */
static void pass_on(const struct program_state *program, const struct request *request)
{
    const siginfo_t *info = &request->signal;
    if ((group_signals_include(info, request->ns) && getpgid(program->pid) == getpgrp()) ||
        info->si_pid == program->pid || program->has_ended)
        return;
    if (info->si_code == SI_QUEUE)
        sigqueue(program->pid, info->si_signo, info->si_value);
    else
        kill(program->pid, info->si_signo);
}

static void answer(struct keeper *keeper, const struct request *request)
{
    if (request->kind == REQUEST_START)
        start_program(keeper);
    if (request->kind == REQUEST_PASS_ON)
        pass_on(&keeper->program, request);
    look_at_program(&keeper->program);
    TEMP_FAILURE_RETRY(send(keeper->far_end, &keeper->program, sizeof keeper->program, MSG_NOSIGNAL));
}

__attribute__((noreturn)) static void keep(struct keeper *keeper)
{
    sigset_t all, child;
    sigfillset(&all);
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    prctl(PR_SET_CHILD_SUBREAPER, 1); /* orphans stay beneath the sampler */
    keeper->program.keeper = getpid();
    struct pollfd wakers[] = {{keeper->far_end, POLLIN, 0}, {signalfd(-1, &all, SFD_CLOEXEC), POLLIN, 0}};
    for (struct request request;;) {
        if (poll(wakers, COUNT_OF(wakers), wakers[1].fd < 0 ? BLIND_POLL_MS : -1) < 0)
            clock_sleep(BLIND_POLL_MS * NS_PER_MS);
        group_signals_take();
        if (sigtimedwait(&child, NULL, &(struct timespec){0}) > 0) {
            look_at_program(&keeper->program);
            kill(command, SIGCHLD);
        }
        ssize_t size = recv(keeper->far_end, &request, sizeof request, MSG_DONTWAIT);
        if (size == sizeof request)
            answer(keeper, &request);
        else if (size == 0 || (size < 0 && errno == ECONNRESET))
            _exit(0);
    }
}

static pid_t fork_keeper(void *context, int unwanted)
{
    struct keeper *keeper = context;
    pid_t pid = fork();
    if (pid != 0)
        return pid;
    close(unwanted);
    close(keeper->socket);
    keep(keeper);
}

/* --- In `zprof run` --- */

/* Returns false if the keeper is gone. */
static bool ask(struct keeper *keeper, struct request request)
{
    struct program_state reply;
    ssize_t size = TEMP_FAILURE_RETRY(send(keeper->socket, &request, sizeof request, MSG_NOSIGNAL));
    while (size > 0 && (size = TEMP_FAILURE_RETRY(recv(keeper->socket, &reply, sizeof reply, 0))) != sizeof reply) {
        if (size < 0 && errno == EAGAIN) { /* it was stopped with the group, and this process alone was continued */
            size = 1;
            if (keeper->program.keeper)
                kill(keeper->program.keeper, SIGCONT);
        }
    }
    if (size > 0)
        keeper->program = reply;
    return size > 0;
}

/* Returns 0 or an errno. */
static int start_keeper(struct keeper *keeper, struct sampler_process *sampler, const struct sampler_options *sampling)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return errno;
    keeper->socket = ends[0];
    keeper->far_end = ends[1];
    if (sampling)
        sampler_process_new(sampler, *sampling, &(struct sampled_parent){fork_keeper, keeper, keeper->far_end});
    int error = !sampling && fork_keeper(keeper, -1) < 0 ? errno : 0;
    close(keeper->far_end);
    setsockopt(keeper->socket, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = PATIENCE_SECONDS},
               sizeof(struct timeval));
    if (ask(keeper, (struct request){.kind = REQUEST_LOOK}))
        return 0;
    close(keeper->socket);
    keeper->socket = -1;
    return error ? error : ECHILD;
}

static void ask_of_program(struct keeper *keeper, struct request request)
{
    if (!keeper->program.has_ended && !ask(keeper, request)) { /* its death has killed the program */
        keeper->program.has_ended = true;
        keeper->program.wait_status = SIGKILL;
    }
}

void keeper_start(struct keeper *keeper, struct sampler_process *sampler, const struct sampler_options *sampling)
{
    command = getpid();
    keeper->socket = -1;
    prctl(PR_SET_CHILD_SUBREAPER, 1); /* to reap the keeper, if the sampler dies */
    int error = sampling && start_keeper(keeper, sampler, sampling) == 0 ? 0 : start_keeper(keeper, NULL, NULL);
    if (error)
        keeper->program = (struct program_state){.error = error, .has_ended = true};
    ask_of_program(keeper, (struct request){.kind = REQUEST_START});
    if (!keeper->program.error)
        sampler_process_start(sampler, keeper->program.pid);
}

const struct program_state *keeper_look(struct keeper *keeper)
{
    ask_of_program(keeper, (struct request){.kind = REQUEST_LOOK});
    return &keeper->program;
}

void keeper_pass_on(struct keeper *keeper, const siginfo_t *signal)
{
    ask_of_program(keeper, (struct request){REQUEST_PASS_ON, *signal, clock_ns(CLOCK_MONOTONIC)});
}

void keeper_stop(struct keeper *keeper)
{
    if (keeper->socket < 0)
        return;
    /* Not by closing alone, since the sampler has a copy of the socket. */
    shutdown(keeper->socket, SHUT_RDWR);
    close(keeper->socket);
    TEMP_FAILURE_RETRY(waitpid(keeper->program.keeper, NULL, 0)); /* unless it is the sampler's child */
}
