/* Starts the program and stands in for it: signals go on to it, and its end becomes ours. */
#include "scripts/cli/run/program.h"

#include "core/clock.h"
#include "core/log.h"
#include "core/read/late_facts.h"
#include "core/sample/memory_limit.h"
#include "core/samples.h"
#include "core/settings.h"
#include "scripts/cli/interrupt.h"
#include "scripts/cli/run/inherited_pipes.h"
#include "scripts/cli/run/keeper.h"
#include "scripts/cli/run/stall_watch.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXIT_CANNOT_EXECUTE 126
#define EXIT_NOT_FOUND 127
/* Launchers signal a process and then its group, so the signal that ended the program may reach us again. */
#define ECHO_NS NS_PER_SECOND
#define LOOK_INTERVAL_SECONDS 1 /* a keeper that is killed does not say so */

/* These can interrupt the export too. While the program runs, every signal is passed on. */
static const int caught_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM};

/* What this process inherited, and the program inherits in turn. */
static struct {
    bool is_saved;
    struct sigaction caught[COUNT_OF(caught_signals)], child;
    sigset_t mask;
} inherited;

static void take_over_signals(sigset_t *awaited)
{
    sigfillset(awaited);
    sigprocmask(SIG_BLOCK, awaited, &inherited.mask);
    if (inherited.is_saved)
        return;
    inherited.is_saved = true;
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &inherited.child);
    for (size_t index = 0; index < COUNT_OF(caught_signals); index++) {
        sigaction(caught_signals[index], NULL, &inherited.caught[index]);
        interrupt_catch(caught_signals[index]);
    }
}

struct launch {
    char *const *arguments;
    struct run *run;
};

static void prepare_parent(void *context)
{
    const struct launch *launch = context;
    if (launch->run)
        program_mark_parent(launch->run);
}

static int become_program(void *context)
{
    const struct launch *launch = context;
    sigaction(SIGCHLD, &inherited.child, NULL);
    for (size_t index = 0; index < COUNT_OF(caught_signals); index++)
        sigaction(caught_signals[index], &inherited.caught[index], NULL);
    sigprocmask(SIG_SETMASK, &inherited.mask, NULL);
    execvp(launch->arguments[0], launch->arguments);
    return errno;
}

static bool leads_terminal(pid_t child)
{
    pid_t foreground = MAX(tcgetpgrp(STDIN_FILENO), tcgetpgrp(STDERR_FILENO));
    return getpgrp() == getpid() && (foreground == getpid() || foreground == child);
}

/* The signal is raised while blocked, so that a SIGCONT from then on cancels it. */
static void stop_with(struct keeper *keeper, int number)
{
    sigset_t only, pending;
    if (!keeper->program.is_stopped || (sigpending(&pending) == 0 && sigismember(&pending, SIGCONT)))
        return;
    sigemptyset(&only);
    sigaddset(&only, number);
    raise(number);
    if (!keeper_look(keeper)->is_stopped)
        sigtimedwait(&only, NULL, &(struct timespec){0});
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    sigprocmask(SIG_BLOCK, &only, NULL);
}

/* Nothing here allocates or opens anything, so no limit can end this process, and the program with it. Returns whether
 * a signal asked the run to end. */
static bool wait_for(struct keeper *keeper, struct sampler_process *sampler, struct stall_watch *stalls,
                     const sigset_t *awaited)
{
    bool was_interrupted = false;
    for (int asked_stop = 0; !keeper_look(keeper)->has_ended;) {
        if (!sampler_process_has_ended(sampler)) /* which warns at once */
            stall_watch_tend(stalls);
        /* A shell sees the job stop when the program does. If the program alone was stopped, as by a debugger or a
         * throttle, no SIGCONT would come here, unless from the shell whose terminal we hold. */
        if (asked_stop || leads_terminal(keeper->program.pid))
            stop_with(keeper, asked_stop ?: SIGTSTP);
        siginfo_t info;
        int number = sigtimedwait(awaited, &info, &(struct timespec){.tv_sec = LOOK_INTERVAL_SECONDS});
        if (number <= 0 || number == SIGCHLD)
            continue;
        was_interrupted |= number == SIGINT || number == SIGTERM || number == SIGQUIT;
        if (number == SIGTSTP || number == SIGTTIN || number == SIGTTOU || number == SIGCONT)
            asked_stop = number == SIGCONT ? 0 : number;
        if (number == SIGCONT && sampler->pid)
            kill(sampler->pid, SIGCONT);
        bool is_own_doing = info.si_pid == getpid() || (number == SIGXCPU && info.si_code == SI_KERNEL);
        if (!is_own_doing)
            keeper_pass_on(keeper, &info);
    }
    return was_interrupted;
}

/* Shells and `timeout` tell of a kill by their status. */
static bool was_killed(int wait_status)
{
    enum { EXIT_TIMED_OUT = 124, EXIT_SIGNAL_BASE = 128 };
    return WIFSIGNALED(wait_status) || WEXITSTATUS(wait_status) == EXIT_TIMED_OUT ||
           WEXITSTATUS(wait_status) > EXIT_SIGNAL_BASE;
}

/* Where memory runs out, the sampler is killed first, and cannot tell of the next. */
static void record_end(const char *folder, const struct program_state *program, const struct sampler_process *sampler,
                       struct memory_limit *limit)
{
    char status[16], usage[48];
    snprintf(status, sizeof status, "%d", program->wait_status);
    snprintf(usage, sizeof usage, "%lld %lld", (long long)program->cpu_ns, (long long)program->peak_bytes);
    bool took_sampler = sampler->was_killed && memory_limit_take_kill(limit);
    const char *victim = !took_sampler || !memory_limit_take_kill(limit) ? NULL
                         : program->wait_status == SIGKILL               ? OUT_OF_MEMORY_OWN
                                                                         : OUT_OF_MEMORY_IN_RUN;
    const struct late_fact facts[] = {
        {SAMPLING_EXIT, status}, {SAMPLING_USAGE, usage}, {SAMPLING_OUT_OF_MEMORY, victim}};
    late_facts_add(folder, program->pid, facts, COUNT_OF(facts));
}

struct program_end program_run(char *const *arguments, struct run *run, const char *folder, bool is_last)
{
    sigset_t awaited;
    take_over_signals(&awaited);
    struct sampler_process sampler = {0};
    struct keeper keeper = {prepare_parent, become_program, .context = &(struct launch){arguments, run}};
    struct stall_watch stalls = stall_watch_new(setting_number(SETTING_SAMPLE) != SAMPLE_OFF ? folder : NULL);
    struct memory_limit limit = {0};
    memory_limit_find(&limit, getpid());
    keeper_start(&keeper, &sampler,
                 run ? &(struct sampler_options){folder, .run_start_ns = run->start_ns, .moved_ns = stalls.moved_ns}
                     : NULL);
    int error = keeper.program.error;
    if (is_last)
        inherited_pipes_leave();
    struct program_end end = {.has_started = !error, .was_interrupted = wait_for(&keeper, &sampler, &stalls, &awaited)};
    stall_watch_end(&stalls);
    end.wait_status = keeper.program.wait_status;
    end.was_brief = keeper.program.was_brief;
    keeper_stop(&keeper);
    sampler_process_stop(&sampler, was_killed(end.wait_status));
    end.sampler_has_failed = sampler.has_failed;
    if (folder && !error)
        record_end(folder, &keeper.program, &sampler, &limit);
    while (waitpid(-1, NULL, WNOHANG) > 0) /* orphans that the others left */
        ;
    interrupt_ignore_for(ECHO_NS);
    while (sigtimedwait(&awaited, NULL, &(struct timespec){0}) > 0) /* these were for the program */
        ;
    sigprocmask(SIG_SETMASK, &inherited.mask, NULL);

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
