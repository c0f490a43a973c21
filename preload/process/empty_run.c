#include "preload/process/empty_run.h"

#include "core/empty_run.h"
#include "core/host_guard.h"
#include "core/log.h"
#include "core/write/window.h"
#include "preload/process/destination.h"
#include "preload/process/mode.h"
#include "preload/process/ovphysx.h"

#include <errno.h>
#include <glob.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static bool another_process_has_recorded(void)
{
    /* Matches the outputs and the recordings, with and without a pid. */
    char pattern[PATH_MAX + 1];
    if (!run_expand_path(&session_run, setting_text(destination_anchor()), 0, true, pattern) ||
        !path_add_infix(pattern, "*"))
        return false;
    strcat(pattern, "*");
    glob_t matches;
    bool found = false;
    if (glob(pattern, GLOB_NOSORT, NULL, &matches) == 0) {
        for (size_t index = 0; index < matches.gl_pathc; index++)
            found |= run_has_written(&session_run, matches.gl_pathv[index]);
    }
    globfree(&matches);
    return found;
}

void empty_run_explain(void)
{
    static bool has_explained;
    if (getpid() != session_run.first_pid || log_get_level() < LOG_WARN || inside_signal_handler() ||
        __atomic_exchange_n(&has_explained, true, __ATOMIC_RELAXED))
        return;
    GUARD_HOST_INTERRUPTIBLE();
    /* With the table alone, a child that recorded leaves no file to tell by. */
    struct rusage children;
    bool children_may_have = !(setting_number(SETTING_BACKEND) & BACKEND_TRACE) && !settings_want_report_file() &&
                             getrusage(RUSAGE_CHILDREN, &children) == 0 && children.ru_maxrss;
    if (children_may_have || ovphysx_writes_its_own_trace() || another_process_has_recorded())
        return;
    if (!session_bound_mode || !empty_run_blame_window(window_has_opened(), false))
        log_warn("nothing was recorded: %s made no NVTX, CUDA or zprof calls that could be seen. Its annotations may "
                 "be switched off, or it may link CUDA statically where there is no driver or CUPTI%s",
                 program_invocation_short_name,
                 setting_number(SETTING_SAMPLE) == SAMPLE_OFF
                     ? ". To profile it without annotations, set ZPROF_SAMPLE=on, or start it with `zprof run`"
                     : "");
}
