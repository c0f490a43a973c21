#include "preload/endings.h"

#include "core/settings.h"
#include "core/shield.h"
#include "core/write/drain.h"
#include "core/write/storage.h"
#include "preload/auto/auto.h"
#include "preload/outputs.h"
#include "preload/process/mode.h"
#include "preload/process/next.h"

#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

// clang-format off
#define WRAPPED(X) \
    X(_exit) X(kill) X(execve) X(execv) X(execvp) X(execvpe) X(fexecve) X(daemon) X(unshare) X(setns)
// clang-format on

/* Looked up at load, since these are called from signal handlers and vfork children, where dlsym is unsafe. */
#define DECLARE_NEXT(function) static __typeof__(&(function)) next_##function;
WRAPPED(DECLARE_NEXT)
#define CALL_NEXT(function, ...) (next_##function ? next_##function : NEXT(function))(__VA_ARGS__)

__attribute__((constructor)) static void find_next_functions(void)
{
#define FIND_NEXT(function) next_##function = NEXT(function);
    WRAPPED(FIND_NEXT)
}

void endings_init(void)
{
    at_quick_exit(outputs_finish);
}

/* The program's buffered output goes first, so that a kill during a long export cannot take it. If writing it raises
 * a signal, as into a closed pipe, that waits until the trace is safe. */
static void finish_at_exit(int status, void *unused)
{
    (void)status;
    (void)unused;
    SHIELD_HOST_INTERRUPTIBLE();
    sigset_t held;
    fcloseall(); /* what exit() does next. Unlike fflush(NULL), it waits for no thread that is reading a stream */
    sigpending(&held);
    if (session_is_own_process() && !inside_signal_handler())
        auto_finish();
    outputs_finish();
    if (sigismember(&held, SIGPIPE)) /* again, since a failed message of ours discards it */
        raise(SIGPIPE);
}

/* Other libraries' destructors follow ours and may still record. A handler added now runs after them all. */
__attribute__((destructor)) static void schedule_finish(void)
{
    if (settings_want_recording() && on_exit(finish_at_exit, NULL) != 0)
        outputs_finish();
}

EXPORT void _exit(int status)
{
    outputs_finish();
    CALL_NEXT(_exit, status);
    __builtin_unreachable();
}

EXPORT void _Exit(int status)
{
    _exit(status);
}

static bool would_end_this_process(pid_t pid, int signal)
{
    struct sigaction action;
    sigset_t blocked;
    /* The first process of a container ignores signals that it has no handler for. */
    return pid == getpid() && pid != 1 && sigaction(signal, NULL, &action) == 0 && action.sa_handler == SIG_DFL &&
           sigprocmask(SIG_BLOCK, NULL, &blocked) == 0 && !sigismember(&blocked, signal);
}

/* After Ctrl-C, Python ends by sending itself SIGINT, so that its parent sees why. No exit handler runs. */
EXPORT int kill(pid_t pid, int signal)
{
    if (signal == SIGINT && would_end_this_process(pid, signal))
        outputs_finish();
    return CALL_NEXT(kill, pid, signal);
}

/* An exec may fail, so the recording goes on; the mark lets whoever meets it next remove it. */
static bool before_exec(void)
{
    if (!session_is_own_process() || !*storage_path() || outputs_write(OCCASION_EXEC) != 0 ||
        setting_number(SETTING_KEEP))
        return false;
    storage_set_exported(true);
    return true;
}

#define EXEC(function, ...)                        \
    bool is_marked = before_exec();                \
    int result = CALL_NEXT(function, __VA_ARGS__); \
    if (is_marked)                                 \
        storage_set_exported(false);               \
    return result

EXPORT int execve(const char *path, char *const arguments[], char *const environment[])
{
    EXEC(execve, path, arguments, environment);
}

EXPORT int execv(const char *path, char *const arguments[])
{
    EXEC(execv, path, arguments);
}

EXPORT int execvp(const char *file, char *const arguments[])
{
    EXEC(execvp, file, arguments);
}

EXPORT int execvpe(const char *file, char *const arguments[], char *const environment[])
{
    EXEC(execvpe, file, arguments, environment);
}

EXPORT int fexecve(int fd, char *const arguments[], char *const environment[])
{
    EXEC(fexecve, fd, arguments, environment);
}

/* The parent ends inside libc, by an _exit that cannot be wrapped; like an exec, the call may also fail. */
EXPORT int daemon(int keep_directory, int keep_streams)
{
    EXEC(daemon, keep_directory, keep_streams);
}

enum list_form { LIST_PATH, LIST_SEARCH, LIST_ENVIRONMENT };

static int exec_list(enum list_form form, const char *path, const char *first, va_list rest)
{
    size_t count = 1;
    va_list counted;
    va_copy(counted, rest);
    for (const char *argument = first; argument; argument = va_arg(counted, const char *))
        count++;
    va_end(counted);

    char *arguments[count];
    arguments[0] = (char *)first;
    for (size_t index = 1; index < count; index++)
        arguments[index] = va_arg(rest, char *);
    if (form == LIST_ENVIRONMENT)
        return execve(path, arguments, va_arg(rest, char *const *));
    return form == LIST_SEARCH ? execvp(path, arguments) : execv(path, arguments);
}

#define DEFINE_EXEC_LIST(function, form)                          \
    EXPORT int function(const char *path, const char *first, ...) \
    {                                                             \
        va_list rest;                                             \
        va_start(rest, first);                                    \
        int result = exec_list(form, path, first, rest);          \
        va_end(rest);                                             \
        return result;                                            \
    }

DEFINE_EXEC_LIST(execl, LIST_PATH)
DEFINE_EXEC_LIST(execlp, LIST_SEARCH)
DEFINE_EXEC_LIST(execle, LIST_ENVIRONMENT)

/* The kernel refuses some namespaces to a process with a second thread. */
static void become_single_threaded(void)
{
    if (session_is_own_process())
        drain_stop();
}

EXPORT int unshare(int flags)
{
    become_single_threaded();
    return CALL_NEXT(unshare, flags);
}

EXPORT int setns(int fd, int type)
{
    become_single_threaded();
    return CALL_NEXT(setns, fd, type);
}
