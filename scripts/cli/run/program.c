/* Starts the program and stands in for it: signals go on to it, and its end becomes ours. */
#include "scripts/cli/run/program.h"

#include "core/clock.h"
#include "core/log.h"
#include "scripts/cli/interrupt.h"
#include "scripts/cli/run/inherited_pipes.h"
#include "scripts/cli/run/witness.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXIT_CANNOT_EXECUTE 126
#define EXIT_NOT_FOUND 127
/* Launchers signal a process and then its group, so the signal that ended the program may reach us again. */
#define ECHO_NS NS_PER_SECOND

#define BRIEF_NS (50 * NS_PER_MS)
#define BRIEF_CPU_US 10000

/* These can interrupt the export too. While the program runs, every signal is passed on. */
static const int caught_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM};

/* What this process inherited, and the program inherits in turn. */
static struct {
    bool is_saved;
    struct sigaction caught[COUNT_OF(caught_signals)], child;
    struct rlimit open_files;
} inherited;

static void take_over_signals(sigset_t *awaited, sigset_t *inherited_mask)
{
    sigfillset(awaited);
    sigdelset(awaited, SIGBUS); /* the sampler handles it, for a library that is cut while it is read */
    sigprocmask(SIG_BLOCK, awaited, inherited_mask);
    if (inherited.is_saved)
        return;
    inherited.is_saved = true;
    getrlimit(RLIMIT_NOFILE, &inherited.open_files);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &inherited.child);
    for (size_t index = 0; index < COUNT_OF(caught_signals); index++) {
        sigaction(caught_signals[index], NULL, &inherited.caught[index]);
        interrupt_catch(caught_signals[index]);
    }
}

/* The pipe closes on a successful exec, and carries errno otherwise. */
__attribute__((noreturn)) static void become_program(char *const *arguments, const sigset_t *mask, int error_pipe)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* the one signal that cannot be passed on */
    setrlimit(RLIMIT_NOFILE, &inherited.open_files);
    sigaction(SIGCHLD, &inherited.child, NULL);
    for (size_t index = 0; index < COUNT_OF(caught_signals); index++)
        sigaction(caught_signals[index], &inherited.caught[index], NULL);
    sigprocmask(SIG_SETMASK, mask, NULL);
    execvp(arguments[0], arguments);
    int error = errno;
    (void)!write(error_pipe, &error, sizeof error);
    _exit(EXIT_CANNOT_EXECUTE);
}

/* Returns 0 or an errno. `child` is positive if there is one to wait for, in either case. */
static int start(char *const *arguments, const sigset_t *mask, pid_t *child)
{
    int ends[2], error = 0;
    if (pipe2(ends, O_CLOEXEC) != 0)
        return errno;
    *child = fork();
    if (*child == 0)
        become_program(arguments, mask, ends[1]);
    if (*child < 0)
        error = errno;
    close(ends[1]);
    (void)!TEMP_FAILURE_RETRY(read(ends[0], &error, sizeof error));
    close(ends[0]);
    return error;
}

/* Clears away adopted orphans too. */
static bool has_ended(pid_t child, int64_t began_ns, struct program_end *end)
{
    pid_t ended;
    struct rusage usage;
    int status;
    while ((ended = wait4(-1, &status, WNOHANG, &usage)) > 0 && ended != child)
        ;
    if (ended == child) {
        end->wait_status = status;
        end->was_brief = clock_ns(CLOCK_MONOTONIC) - began_ns < BRIEF_NS &&
                         usage.ru_utime.tv_usec + usage.ru_stime.tv_usec < BRIEF_CPU_US;
    }
    return ended != 0;
}

/* Not what this process brought on itself, nor what the program sent or has had already. */
static void pass_on(const siginfo_t *info, pid_t child)
{
    if (info->si_pid == getpid() || (info->si_signo == SIGXCPU && info->si_code == SI_KERNEL))
        return;
    if ((witness_saw(info) && getpgid(child) == getpgrp()) || info->si_pid == child)
        return;
    if (info->si_code == SI_QUEUE)
        sigqueue(child, info->si_signo, info->si_value);
    else
        kill(child, info->si_signo);
}

static bool leads_terminal(pid_t child)
{
    pid_t foreground = MAX(tcgetpgrp(STDIN_FILENO), tcgetpgrp(STDERR_FILENO));
    return getpgrp() == getpid() && (foreground == getpid() || foreground == child);
}

static bool is_stopped(pid_t child)
{
    siginfo_t info = {0};
    return waitid(P_PID, child, &info, WSTOPPED | WNOHANG | WNOWAIT) == 0 && info.si_pid;
}

/* The signal is raised while blocked, so that a SIGCONT from then on cancels it. */
static void stop_with(pid_t child, int number)
{
    sigset_t only, pending;
    if (!is_stopped(child) || (sigpending(&pending) == 0 && sigismember(&pending, SIGCONT)))
        return;
    sigemptyset(&only);
    sigaddset(&only, number);
    raise(number);
    if (!is_stopped(child))
        sigtimedwait(&only, NULL, &(struct timespec){0});
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    sigprocmask(SIG_BLOCK, &only, NULL);
}

static void wait_for(pid_t child, const sigset_t *awaited, struct program_end *end)
{
    int64_t began_ns = clock_ns(CLOCK_MONOTONIC);
    for (int asked_stop = 0; !has_ended(child, began_ns, end);) {
        /* A shell sees the job stop when the program does. If the program alone was stopped, as by a debugger or a
         * throttle, no SIGCONT would come here, unless from the shell whose terminal we hold. */
        if (asked_stop || leads_terminal(child))
            stop_with(child, asked_stop ?: SIGTSTP);
        siginfo_t info;
        int number = sigwaitinfo(awaited, &info);
        if (number <= 0 || number == SIGCHLD)
            continue;
        end->was_interrupted |= number == SIGINT || number == SIGTERM || number == SIGQUIT;
        if (number == SIGTSTP || number == SIGTTIN || number == SIGTTOU || number == SIGCONT)
            asked_stop = number == SIGCONT ? 0 : number;
        pass_on(&info, child);
    }
}

/* Shells and `timeout` tell of a kill by their status. */
static bool was_killed(int wait_status)
{
    enum { EXIT_TIMED_OUT = 124, EXIT_SIGNAL_BASE = 128 };
    return WIFSIGNALED(wait_status) || WEXITSTATUS(wait_status) == EXIT_TIMED_OUT ||
           WEXITSTATUS(wait_status) > EXIT_SIGNAL_BASE;
}

struct program_end program_run(char *const *arguments, const struct sampler_options *sampling, bool is_last)
{
    sigset_t awaited, mask;
    take_over_signals(&awaited, &mask);
    witness_start(&awaited);
    struct sampler *sampler = sampling ? sampler_new(sampling) : NULL;
    if (sampler) /* Yama lets only an ancestor read a process, so orphans must stay ours */
        prctl(PR_SET_CHILD_SUBREAPER, 1);
    pid_t child = -1;
    int error = start(arguments, &mask, &child);
    struct program_end end = {.has_started = !error};
    if (is_last)
        inherited_pipes_leave();
    if (!error)
        sampler_start(sampler, child);
    if (child > 0)
        wait_for(child, &awaited, &end);
    sampler_stop(sampler, was_killed(end.wait_status));
    witness_stop();
    interrupt_ignore_for(ECHO_NS);
    while (sigtimedwait(&awaited, NULL, &(struct timespec){0}) > 0) /* these were for the program */
        ;
    sigprocmask(SIG_SETMASK, &mask, NULL);

    if (error) {
        log_warn("cannot run %s: %s", arguments[0], error_text(error));
        end.wait_status = W_EXITCODE(error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE, 0);
    } else if (WIFSIGNALED(end.wait_status)) {
        log_warn("%s was ended by signal %d (%s)", arguments[0], WTERMSIG(end.wait_status),
                 strsignal(WTERMSIG(end.wait_status)));
    }
    return end;
}

int program_pass_on_end(struct program_end end)
{
    if (WIFSIGNALED(end.wait_status))
        interrupt_die_of(WTERMSIG(end.wait_status));
    return WEXITSTATUS(end.wait_status);
}
