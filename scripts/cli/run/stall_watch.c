#include "scripts/cli/run/stall_watch.h"

#include "core/clock.h"
#include "core/log.h"
#include "core/sample/sampler.h"
#include "scripts/cli/report_input.h"
#include "sinks/text/wording.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define FIRST_LOOK_NS (10 * NS_PER_SECOND)
#define LOOK_REST 50 /* times as long as a look took, since a server is often quiet */
#define EXIT_TOLD 3

struct stall_watch stall_watch_new(const char *folder)
{
    int64_t *shared =
        folder ? mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0) : MAP_FAILED;
    if (shared == MAP_FAILED)
        return (struct stall_watch){0};
    *shared = clock_ns(CLOCK_MONOTONIC);
    return (struct stall_watch){folder, .moved_ns = shared};
}

static _Noreturn void look(const char *folder, pid_t parent)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)
        _exit(0);
    sampler_become_dispensable();
    memory_fail_quietly(0);
    enum log_level level = log_get_level();
    log_set_level(LOG_OFF);
    struct report_data *report = inputs_load_report((char *[]){(char *)folder}, 1, NULL);
    log_set_level(level);
    if (!report || !report->stall.is_sure)
        _exit(0);
    list_each (line, &report->summary.alarm)
        log_warn("%s", name_for_terminal(line));
    log_warn("The program is left running.");
    _exit(EXIT_TOLD);
}

void stall_watch_tend(struct stall_watch *watch)
{
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    int status;
    struct rusage usage;
    if (watch->looker && wait4(watch->looker, &status, WNOHANG, &usage) > 0) {
        watch->looker = 0;
        int64_t cpu_ns = (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * NS_PER_SECOND +
                         (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1000;
        watch->rested_ns = status == W_EXITCODE(EXIT_TOLD, 0) ? INT64_MAX : now_ns + LOOK_REST * cpu_ns;
    }
    if (!watch->moved_ns || watch->looker)
        return;
    int64_t moved_ns = __atomic_load_n(watch->moved_ns, __ATOMIC_RELAXED);
    if (moved_ns != watch->quiet_since_ns)
        watch->next_look_ns = moved_ns + FIRST_LOOK_NS;
    watch->quiet_since_ns = moved_ns;
    if (now_ns < MAX(watch->next_look_ns, watch->rested_ns))
        return;
    watch->next_look_ns = now_ns + (now_ns - moved_ns) / 2;
    pid_t parent = getpid(), pid = fork();
    if (!pid)
        look(watch->folder, parent);
    watch->looker = MAX(pid, 0);
}

void stall_watch_end(struct stall_watch *watch)
{
    if (watch->looker && kill(watch->looker, SIGKILL) == 0)
        TEMP_FAILURE_RETRY(waitpid(watch->looker, NULL, 0));
    if (watch->moved_ns)
        munmap(watch->moved_ns, sizeof *watch->moved_ns);
}
