/* Starting other programs: an exec writes the outputs first, and no child gets a preload that it cannot load. */
#include "core/settings.h"
#include "core/write/storage.h"
#include "preload/outputs.h"
#include "preload/process/children.h"
#include "preload/process/mode.h"
#include "preload/process/next.h"

#include <spawn.h>
#include <stdarg.h>
#include <unistd.h>

#define WRAPPED(X) X(execve) X(execvpe) X(fexecve) X(posix_spawn) X(posix_spawnp) X(daemon)
FIND_NEXT_AT_LOAD(WRAPPED)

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

/* On the stack, since the child of a vfork would leak anything else. */
#define FIT_ENVIRONMENT(environment, check)     \
    size_t room_size = (check);                 \
    char *room[room_size / sizeof(char *) + 1]; \
    if (room_size)                              \
    (environment) = children_drop_preload(environment, room)

EXPORT int execve(const char *path, char *const arguments[], char *const environment[])
{
    FIT_ENVIRONMENT(environment, children_check_path(path, false, environment));
    EXEC(execve, path, arguments, environment);
}

EXPORT int execvpe(const char *file, char *const arguments[], char *const environment[])
{
    FIT_ENVIRONMENT(environment, children_check_path(file, true, environment));
    EXEC(execvpe, file, arguments, environment);
}

EXPORT int fexecve(int fd, char *const arguments[], char *const environment[])
{
    FIT_ENVIRONMENT(environment, children_check_program(fd, "a program", environment));
    EXEC(fexecve, fd, arguments, environment);
}

EXPORT int execv(const char *path, char *const arguments[])
{
    return execve(path, arguments, environ);
}

EXPORT int execvp(const char *file, char *const arguments[])
{
    return execvpe(file, arguments, environ);
}

#define DEFINE_SPAWN(function, searches)                                                                         \
    EXPORT int function(pid_t *child, const char *name, const posix_spawn_file_actions_t *actions,               \
                        const posix_spawnattr_t *attributes, char *const arguments[], char *const environment[]) \
    {                                                                                                            \
        FIT_ENVIRONMENT(environment, children_check_path(name, searches, environment));                          \
        return CALL_NEXT(function, child, name, actions, attributes, arguments, environment);                    \
    }

DEFINE_SPAWN(posix_spawn, false)
DEFINE_SPAWN(posix_spawnp, true)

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
