#include "scripts/cli/sampler_process.h"

#include "core/containers.h"
#include "core/job.h"
#include "core/log.h"
#include "scripts/cli/run/inherited_pipes.h"
#include "sinks/report/report.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXIT_ERRNO_BASE 64 /* libraries that give up exit with less */
#define LOOK_INTERVAL_MS 20

static void send_number(int socket, int number)
{
    TEMP_FAILURE_RETRY(send(socket, &number, sizeof number, MSG_NOSIGNAL));
}

/* 0 if the other side is gone. */
static int receive_number(int socket)
{
    int number;
    ssize_t size;
    while ((size = TEMP_FAILURE_RETRY(recv(socket, &number, sizeof number, MSG_TRUNC))) > 0 && size != sizeof number)
        ;
    return size > 0 ? number : 0;
}

/* It says that it is ready, and is then told the pid, and at the end whether that was killed. Returns 0 or an errno. */
static int serve(int socket, struct sampler_options options, const struct sampled_parent *parent)
{
    if (parent) {
        prctl(PR_SET_CHILD_SUBREAPER, 1); /* orphans outlive the parent */
        options.parent = parent->fork(parent->context, socket);
        if (options.parent < 0)
            return errno;
        close(parent->own_descriptor);
    }
    prctl(PR_SET_NAME, SAMPLER_NAME);
    memory_fail_quietly(EXIT_ERRNO_BASE + ENOMEM);
    inherited_pipes_leave();
    options.retire = report_retire;
    struct sampler *sampler = sampler_new(&options);
    send_number(socket, true);
    pid_t pid = receive_number(socket);
    int error = pid ? sampler_start(sampler, pid) : 0;
    if (error)
        return error;
    while (!parent && !sampler_is_done(sampler) && poll(&(struct pollfd){socket, POLLIN, 0}, 1, LOOK_INTERVAL_MS) == 0)
        ;
    error = sampler_stop(sampler, parent && pid && receive_number(socket));
    if (parent)
        TEMP_FAILURE_RETRY(waitpid(options.parent, NULL, 0));
    return error;
}

static void tell_of_failure(struct sampler_process *sampler, const char *cause)
{
    sampler->has_failed = true;
    log_warn("sampling has stopped, and the program is unaffected: %s", cause);
}

void sampler_process_new(struct sampler_process *sampler, struct sampler_options options,
                         const struct sampled_parent *parent)
{
    int ends[2];
    *sampler = (struct sampler_process){0};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
        tell_of_failure(sampler, error_text(errno));
        return;
    }
    pid_t command = getpid(), pid = fork();
    if (pid == 0) {
        sigset_t all;
        sigfillset(&all);
        sigprocmask(SIG_BLOCK, &all, NULL);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        close(ends[0]);
        int error = getppid() == command ? serve(ends[1], options, parent) : 0;
        _exit(error ? EXIT_ERRNO_BASE + error : 0);
    }
    if (pid < 0) {
        tell_of_failure(sampler, error_text(errno));
        close(ends[0]);
    }
    close(ends[1]);
    sampler->pid = MAX(pid, 0);
    sampler->socket = ends[0];
    if (sampler->pid)
        receive_number(sampler->socket);
}

void sampler_process_start(struct sampler_process *sampler, pid_t pid)
{
    if (sampler->pid)
        send_number(sampler->socket, pid);
}

static void reap(struct sampler_process *sampler, int flags)
{
    int status = 0;
    if (!sampler->pid || TEMP_FAILURE_RETRY(waitpid(sampler->pid, &status, flags)) == 0)
        return;
    sampler->pid = 0;
    close(sampler->socket);
    char cause[100];
    sampler->was_killed = WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
    if (sampler->was_killed)
        snprintf(cause, sizeof cause, "the sampler was killed, perhaps because memory ran out");
    else if (WIFSIGNALED(status))
        snprintf(cause, sizeof cause, "the sampler crashed with signal %d", WTERMSIG(status));
    else if (WEXITSTATUS(status) > EXIT_ERRNO_BASE)
        snprintf(cause, sizeof cause, "%s", sampler_error_text(WEXITSTATUS(status) - EXIT_ERRNO_BASE));
    else
        snprintf(cause, sizeof cause, "the sampler failed with status %d", WEXITSTATUS(status));
    if (status)
        tell_of_failure(sampler, cause);
}

bool sampler_process_has_ended(struct sampler_process *sampler)
{
    reap(sampler, WNOHANG);
    return !sampler->pid;
}

void sampler_process_stop(struct sampler_process *sampler, bool was_killed)
{
    if (sampler->pid) {
        if (was_killed)
            send_number(sampler->socket, true);
        shutdown(sampler->socket, SHUT_WR);
        kill(sampler->pid, SIGCONT); /* it may have been stopped with its group */
    }
    reap(sampler, 0);
}
