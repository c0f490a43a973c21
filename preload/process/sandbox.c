#include "preload/process/sandbox.h"

#include "core/files.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define UNKNOWN (-1)
#define OWN_STATUS "/proc/thread-self/status"

static int filters_at_start;
static pid_t changed_pid_namespace; /* the process that has, for its children */

static int count_filters(const char *status_path)
{
    static const char count_key[] = "\nSeccomp_filters:", mode_key[] = "\nSeccomp:";
    char status[3 * KIB];
    file_read_text(status_path, status, sizeof status);
    const char *count = strstr(status, count_key), *mode = strstr(status, mode_key);
    if (count)
        return (int)strtol(count + strlen(count_key), NULL, 10);
    return mode ? strtol(mode + strlen(mode_key), NULL, 10) != 0 : UNKNOWN; /* before Linux 5.9 */
}

void sandbox_init(void)
{
    filters_at_start = prctl(PR_GET_SECCOMP) > 0 ? count_filters(OWN_STATUS) : 0; /* the call is far cheaper */
}

/* Filters are known to be harmless if the parent started this process under the same ones, as in a container. The
 * parent of a container's first process cannot be seen, and a lone filter there is taken for the runtime's. */
static bool filters_allow_processes(void)
{
    int filters = count_filters(OWN_STATUS);
    if (filters == UNKNOWN)
        return prctl(PR_GET_SECCOMP) <= 0;
    if (!filters || filters != filters_at_start)
        return !filters;
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/status", getppid());
    int parents = count_filters(path);
    return filters == (parents == UNKNOWN ? 1 : parents);
}

void sandbox_note_pid_namespace(void)
{
    __atomic_store_n(&changed_pid_namespace, getpid(), __ATOMIC_RELAXED);
}

/* Our process would be the first of the host's new namespace, whose end ends that for good. */
static bool children_get_another_pid_namespace(void)
{
    static const char theirs_path[] = "/proc/thread-self/ns/pid_for_children";
    struct stat ours, theirs;
    if (lstat(theirs_path, &theirs) != 0) /* as under gVisor */
        return __atomic_load_n(&changed_pid_namespace, __ATOMIC_RELAXED) == getpid();
    return stat("/proc/thread-self/ns/pid", &ours) == 0 &&
           (stat(theirs_path, &theirs) != 0 || !file_is_same(&ours, &theirs));
}

/* It ends a program that clones in any way but libc's own three. */
static bool is_under_valgrind(void)
{
    const char *preloaded = secure_getenv("LD_PRELOAD");
    return preloaded && strstr(preloaded, "/vgpreload_");
}

bool sandbox_allows_processes(void)
{
    return filters_allow_processes() && !children_get_another_pid_namespace() && !is_under_valgrind();
}

/* With no descriptor free, the filters cannot be counted, and those from the start are taken to be all. */
bool sandbox_allows_shared_memory(void)
{
    errno = 0;
    return prctl(PR_GET_SECCOMP) <= 0 || filters_allow_processes() || (errno == EMFILE && filters_at_start);
}

/* It is asked at each full ring, and a filter stays for good. */
bool sandbox_allows_threads(void)
{
    static THREAD_LOCAL bool is_refused;
    is_refused = is_refused || (prctl(PR_GET_SECCOMP) > 0 && !filters_allow_processes());
    return !is_refused;
}
