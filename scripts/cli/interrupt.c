#include "scripts/cli/interrupt.h"

#include "core/clock.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#define EXIT_SIGNAL_BASE 128

static char *volatile leftover;
static volatile int64_t ignored_until_ns;

void interrupt_die_of(int number)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    prctl(PR_SET_DUMPABLE, 0); /* a core of ours would replace the program's */
    signal(number, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    raise(number);
    _exit(EXIT_SIGNAL_BASE + number); /* a container's first process survives its own signals */
}

void interrupt_remove_leftover(void)
{
    if (leftover)
        unlink(leftover);
}

static void on_signal(int number)
{
    if (clock_ns(CLOCK_MONOTONIC) < ignored_until_ns)
        return;
    interrupt_remove_leftover();
    interrupt_die_of(number);
}

static void handle_unless_ignored(int number, void (*handler)(int))
{
    struct sigaction inherited;
    if (sigaction(number, NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
        sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART}, NULL);
}

void interrupt_catch(int number)
{
    handle_unless_ignored(number, on_signal);
}

static void do_nothing(int number)
{
    (void)number;
}

void interrupt_survive_size_limit(void)
{
    handle_unless_ignored(SIGXFSZ, do_nothing); /* a program would inherit SIG_IGN */
}

void interrupt_set_leftover(char *path)
{
    char *previous = leftover;
    leftover = path;
    free(previous);
}

void interrupt_ignore_for(int64_t ns)
{
    ignored_until_ns = clock_ns(CLOCK_MONOTONIC) + ns;
}
