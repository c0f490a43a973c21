/* Which way of sampling this machine allows, found by trying. */
#include "core/clock.h"
#include "core/sample/perf.h"
#include "core/sample/permissions.h"
#include "core/sample/sampler.h"

#include <sys/wait.h>
#include <unistd.h>

static bool can_read_a_child(void)
{
    static const char known = 1;
    char copy;
    int ends[2];
    if (pipe(ends) != 0)
        return false;
    pid_t child = fork();
    if (child == 0) {
        close(ends[1]);
        _exit(read(ends[0], &copy, 1) < 0);
    }
    bool can = child > 0 && remote_read_once(child, (uintptr_t)&known, &copy, sizeof copy) == 0;
    close(ends[0]);
    close(ends[1]);
    if (child > 0)
        waitpid(child, NULL, 0);
    return can;
}

bool sampler_describe_machine(char **line)
{
    struct perf perf = {.period_ns = NS_PER_SECOND};
    int error = perf_follow(&perf, 0, true);
    perf_close(&perf);
    bool can_read = can_read_a_child();
    char *first = !error ? text_copy("perf events give native stacks on the CPU")
                  : can_read
                      ? text_format("perf events are refused (%s), so native stacks on the CPU need --sample signal",
                                    permissions_why_perf_is_refused(error))
                      : text_format("perf events are refused (%s)", permissions_why_perf_is_refused(error));
    if (can_read)
        *line = text_format("%s; polling gives Python stacks and waits", first);
    else
        *line = text_format("%s; memory cannot be read, so there are no Python stacks and waits have no names (%s)",
                            first, permissions_why_memory_is_closed());
    free(first);
    return !error && can_read;
}
