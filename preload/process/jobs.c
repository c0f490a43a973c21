#include "preload/process/jobs.h"

#include "core/files.h"
#include "core/host_guard.h"
#include "core/loaded.h"
#include "core/log.h"
#include "core/settings.h"
#include "preload/process/environment.h"
#include "preload/process/isolated.h"
#include "preload/process/mode.h"
#include "preload/process/sandbox.h"
#include "preload/process/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* For the table's look, and for finding the libraries that name functions. The rest would only steer a job astray. */
static const char passed_variables[][20] = {"COLUMNS=", "NO_COLOR=", "TERM=", "LD_LIBRARY_PATH=", "ASAN_OPTIONS="};

#define MOST_VARIABLES (COUNT_OF(passed_variables) + SETTING_COUNT)

/* Not those that name outputs, or the job would record itself. */
static const char **add_settings(const char **chosen, char *room)
{
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        if (setting == SETTING_BACKEND || setting_definitions[setting].type == VALUE_PATH || !setting_is_set(setting))
            continue;
        *chosen++ = room;
        room += 1 + sprintf(room, "%s=%s", setting_definitions[setting].variable, setting_text(setting));
    }
    return chosen;
}

static void choose_environment(const char **chosen)
{
    for (size_t index = 0; index < COUNT_OF(passed_variables); index++) {
        char **entry = environ;
        while (entry && *entry && strncmp(*entry, passed_variables[index], strlen(passed_variables[index])) != 0)
            entry++;
        if (entry && *entry)
            *chosen++ = *entry;
    }
    *chosen = NULL;
}

/* Through the loader, since a library need not have the right to be executed. */
static bool spawn_job(struct job *job, const char *loader, struct spawn *spawn)
{
    const char *library = environment_library_path();
    if (!loader || faccessat(AT_FDCWD, library, R_OK, AT_EACCESS) != 0)
        return false;
    if (!spawn->lends_stderr) {
        job->options.log_level = LOG_OFF;
        job->options.prints_table = false;
    }
    struct job_words words;
    job_to_words(job, &words);
    const char *arguments[2 + JOB_WORDS + 1] = {loader, library}, *environment[MOST_VARIABLES + 1];
    memcpy(arguments + 2, words.words, sizeof words.words);
    const size_t settings_size = (size_t)SETTING_COUNT * (PATH_MAX + 64);
    char *settings = job->options.kind == JOB_SAMPLE ? pages_allocate(settings_size) : NULL;
    choose_environment(settings ? add_settings(environment, settings) : environment);
    spawn->arguments = arguments;
    spawn->environment = environment;
    bool has_started = spawn_run(spawn);
    spawn->arguments = spawn->environment = NULL;
    if (settings)
        munmap(settings, settings_size);
    int status = spawn->wait_status;
    return has_started && status != W_EXITCODE(JOB_NOT_STARTED, 0) &&
           !(WIFSIGNALED(status) && WTERMSIG(status) == SIGSYS);
}

static struct job_reply take_reply(const struct spawn *spawn, char **text)
{
    struct job_reply reply = {.error = -EIO};
    if (WIFSIGNALED(spawn->wait_status))
        log_warn("the process that reads the recording was ended by signal %d", WTERMSIG(spawn->wait_status));
    if (spawn->wait_status || spawn->output_size < sizeof reply)
        return reply;
    memcpy(&reply, spawn->output, sizeof reply);
    if (text && !reply.error)
        *text = strndup(spawn->output + sizeof reply, spawn->output_size - sizeof reply);
    return reply;
}

static void add_host(struct job *job)
{
    job->options.log_level = log_get_level();
    job->options.host = job->options.host ? job->options.host : getpid();
    job->options.run_start_ns = session_run.start_ns;
}

struct job_reply jobs_run(struct job job, char **text)
{
    add_host(&job);
    bool may_start = sandbox_allows_processes();
    struct spawn spawn = {.lends_stderr = job.options.kind != JOB_RETIRE && log_has_stderr()};
    struct job spawned = job;
    bool has_run = may_start && spawn_job(&spawned, loader_path(), &spawn);
    struct job_reply reply = has_run ? take_reply(&spawn, text) : (struct job_reply){.error = -EDEADLK};
    spawn_release(&spawn);
    if (has_run)
        return reply;
    log_debug("no process can be started for a job, so it runs inside the program");
    if (text || !inside_signal_handler())
        return job_perform(&job, text);
    if (job.options.kind == JOB_RETIRE) /* a later try will do */
        reply.error = -EWOULDBLOCK;
    if (may_start && job.options.is_last)
        isolated_perform(&job, &reply);
    return reply;
}

/* A subreaper, or a container's first process, would inherit its own orphan. */
const char *jobs_why_none_may_last(void)
{
    int is_subreaper = false;
    if (!sandbox_allows_processes())
        return "from inside this program's sandbox";
    if (getpid() == 1)
        return "from a program that has pid 1, as in a container";
    if (prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper) == 0 && is_subreaper)
        return "from a program that adopts orphans (a subreaper)";
    return NULL;
}

void jobs_leave(struct job job)
{
    add_host(&job);
    struct spawn spawn = {.is_orphan = true};
    if (!jobs_why_none_may_last())
        spawn_job(&job, loader_path(), &spawn);
    spawn_release(&spawn);
}

struct job_reply jobs_run_lasting(struct job job)
{
    add_host(&job);
    struct spawn spawn = {.lends_stderr = log_has_stderr()};
    bool has_run = spawn_job(&job, loader_path(), &spawn);
    struct job_reply reply = has_run ? take_reply(&spawn, NULL) : (struct job_reply){.error = -ECHILD};
    spawn_release(&spawn);
    return reply;
}

bool jobs_can_be_loaded_by(const char *loader)
{
    struct job job = {"", "", "", {.kind = JOB_NOTHING}};
    struct spawn spawn = {0};
    bool has_run = sandbox_allows_processes() && spawn_job(&job, loader, &spawn);
    spawn_release(&spawn);
    return has_run && !spawn.wait_status && spawn.output_size == sizeof(struct job_reply);
}
