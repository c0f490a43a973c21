#include "preload/process/sampled_run.h"

#include "core/format.h"
#include "core/log.h"
#include "core/output_path.h"
#include "core/settings.h"
#include "preload/process/destination.h"
#include "preload/process/environment.h"
#include "preload/process/jobs.h"
#include "preload/process/mode.h"
#include "preload/process/reaper.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The run's start_ns, the sampler's pid, which try for a name won, and the reaper's pid. */
#define SAMPLER_VARIABLE "ZPROF_RUN_SAMPLER"

static pid_t sampler, reaper;

/* Yama lets only ancestors read a process, unless it names another. */
static void admit_sampler(void)
{
    prctl(PR_SET_PTRACER, sampler);
}

void sampled_run_join(void)
{
    const char *text = session_run.folder[0] && !sampler ? secure_getenv(SAMPLER_VARIABLE) : NULL;
    char *rest;
    if (text && strtoll(text, &rest, 10) == session_run.start_ns && *rest == ':') {
        sampler = (pid_t)strtol(rest + 1, &rest, 10);
        if (getpid() == session_run.first_pid && *rest == ':') { /* after an exec */
            destination_name_run((int)strtol(rest + 1, &rest, 10), NULL);
            reaper = *rest == ':' ? reaper_inherit((pid_t)strtol(rest + 1, NULL, 10)) : 0;
        }
    }
    if (sampler)
        admit_sampler();
}

static void mark_environment(int attempt)
{
    char text[PATH_MAX + 32];
    snprintf(text, sizeof text, "%" PRId64 ":%s", session_run.start_ns, session_run.folder);
    environment_set(RUN_FOLDER_VARIABLE, text);
    snprintf(text, sizeof text, "%" PRId64 ":%d:%d:%d", session_run.start_ns, sampler, attempt, reaper);
    environment_set(SAMPLER_VARIABLE, text);
}

static struct job_reply start_sampler(int attempt, char folder[PATH_MAX])
{
    int error = destination_name_run(attempt, folder);
    if (error)
        return (struct job_reply){.error = error};
    struct job job = destination_job(JOB_SAMPLE, folder);
    job.options.is_last = true;
    return jobs_why_none_may_last() ? (struct job_reply){.error = -ECHILD} : reaper_run(job, &reaper);
}

void sampled_run_begin(bool marks_environment)
{
    static bool was_tried;
    static char folder[PATH_MAX];
    bool is_wanted = setting_number(SETTING_SAMPLE) != SAMPLE_OFF || setting_number(SETTING_COUNTERS) != COUNTERS_OFF;
    if (!is_wanted || was_tried || session_run.folder[0] || getpid() != session_run.first_pid)
        return;
    was_tried = true;
    int attempt = 0;
    struct job_reply reply;
    while ((reply = start_sampler(attempt, folder)).error == -EEXIST && attempt < MOST_NAMES_TRIED)
        attempt++;
    if (reply.error) {
        destination_name_run(0, NULL);
        if (reply.error == -ECHILD)
            log_warn("cannot sample: that needs a background process, and zprof cannot start one %s. Start the "
                     "program with `zprof run` instead",
                     jobs_why_none_may_last() ?: "here");
        else
            log_warn("cannot sample into %s: %s", folder, output_error_text(reply.error));
        return;
    }
    sampler = reply.pid;
    snprintf(session_run.folder, sizeof session_run.folder, "%s", folder);
    if (marks_environment)
        mark_environment(attempt);
    destination_announce(folder);
    admit_sampler();
    syscall(SYS_kill, sampler, JOB_GO_SIGNAL);
}

/* `zprof run` samples unless it is told otherwise, and only then sets the variable. */
bool sampled_run_has_samples(void)
{
    return session_run.folder[0] &&
           (setting_is_set(SETTING_SAMPLE) ? setting_number(SETTING_SAMPLE) != SAMPLE_OFF : !sampler);
}

/* Another user cannot read the samples, so the sampler then writes the outputs, as after a raw exit. */
COLD static bool has_become_another_user(void)
{
    int saved_errno = errno;
    char lock[PATH_MAX + sizeof RUN_LOCK_FILE];
    strcpy(stpcpy(stpcpy(lock, session_run.folder), "/"), RUN_LOCK_FILE);
    bool has = faccessat(AT_FDCWD, lock, R_OK, AT_EACCESS) != 0 && errno == EACCES;
    errno = saved_errno;
    return has;
}

bool sampled_run_is_ours(void)
{
    return sampler && getpid() == session_run.first_pid && !has_become_another_user();
}

void sampled_run_end(void)
{
    if (sampled_run_is_ours())
        reaper_end(reaper);
}
