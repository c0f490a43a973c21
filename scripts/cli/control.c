/* zprof control: steers a running job through the files of its recording. */
#include "core/control.h"

#include "core/containers.h"
#include "core/files.h"
#include "core/format.h"
#include "core/log.h"
#include "scripts/cli/command.h"
#include "scripts/cli/control_mark.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

static const char help[] =
    "usage: zprof control RECORDING... start | stop | mark NAME\n"
    "\n"
    "Steers a job that is running on this machine: all of its processes at once, and those that start later.\n"
    "RECORDING is the folder (*.zprof) that the job named when it began to record. Only its owner may.\n"
    "\n"
    "  start       open the capture window; ZPROF_CAPTURE=manual keeps it closed until then\n"
    "  stop        close it\n"
    "  mark NAME   put a mark on the timeline\n";

typedef ARRAY(char *) paths;

struct job {
    paths folders;           /* that have a control file, or are to get one */
    paths hosts, companions; /* the recordings of running processes */
    bool is_running;
};

static bool has_file(const char *folder, const char *name)
{
    char *path = text_format("%s/%s", folder, name);
    bool exists = access(path, F_OK) == 0;
    free(path);
    return exists;
}

/* A process holds such a lock for as long as it runs. */
static bool is_locked(const char *folder, const char *name)
{
    char *path = text_format("%s/%s", folder, name);
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    bool is_held = fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    if (fd >= 0)
        close(fd);
    free(path);
    return is_held;
}

static void add_once(paths *list, const char *path)
{
    array_each (known, list) {
        if (strcmp(*known, path) == 0)
            return;
    }
    *array_push(list) = text_copy(path);
}

static void add_recording(struct job *job, const char *path)
{
    if (!is_locked(path, STATE_FILE))
        return;
    job->is_running = true;
    add_once(strncmp(strrchr(path, '/') + 1, COMPANION_NAME, strcspn(COMPANION_NAME, "%")) ? &job->hosts
                                                                                           : &job->companions,
             path);
}

// NOLINTNEXTLINE(misc-no-recursion): --repeat gives each run a folder inside the first
static void add_folder_of_run(struct job *job, const char *folder, bool may_have_repetitions)
{
    job->is_running |= is_locked(folder, RUN_LOCK_FILE);
    add_once(&job->folders, folder);
    DIR *listing = opendir(folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        char *path = text_format("%s/%s", folder, entry->d_name);
        if (text_ends_with(path, RECORDING_ENDING) && has_file(path, STATE_FILE))
            add_recording(job, path);
        else if (text_ends_with(path, RECORDING_ENDING) && may_have_repetitions)
            add_folder_of_run(job, path, false);
        free(path);
    }
    if (listing)
        closedir(listing);
}

struct neighbours {
    struct job *job;
    const char *parent;
};

static bool add_neighbour(int parent, const char *name, void *context)
{
    (void)parent;
    const struct neighbours *neighbours = context;
    char *path = text_format("%s/%s", neighbours->parent, name);
    add_once(&neighbours->job->folders, path);
    add_recording(neighbours->job, path);
    free(path);
    return true;
}

/* Without `zprof run`, a job's recordings lie side by side. */
static void add_neighbours(struct job *job, const char *recording, const char *parent)
{
    add_once(&job->folders, recording);
    add_recording(job, recording);
    struct control *control = control_open(recording, 0);
    if (control)
        control_visit_job(recording, control->job, add_neighbour, &(struct neighbours){job, parent});
    control_close(control);
}

/* Returns why it cannot, or NULL. */
static const char *add_job_at(struct job *job, const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return error_text(errno);
    if (status.st_uid != geteuid() && geteuid())
        return "it is another user's";
    char *copy = text_copy(path);
    const char *parent = dirname(copy), *fault = NULL;
    job->is_running = false;
    if (has_file(path, RUN_LOCK_FILE))
        add_folder_of_run(job, path, true);
    else if (has_file(path, STATE_FILE) && has_file(path, CONTROL_FILE))
        add_neighbours(job, path, parent);
    else if (has_file(parent, RUN_LOCK_FILE) || (has_file(path, STATE_FILE) && has_file(parent, CONTROL_FILE)))
        add_folder_of_run(job, parent, true);
    else if (is_locked(path, STATE_FILE))
        fault = "what records there takes no orders; an older zprof does not";
    else if (!has_file(path, STATE_FILE))
        fault = "it is not a recording (a directory named *" RECORDING_ENDING ")";
    free(copy);
    return fault || job->is_running ? fault : "its job has ended";
}

/* Takes the name of the job's output too. */
static bool add_job(struct job *job, const char *given)
{
    char *beside = text_format("%s" RECORDING_ENDING, given);
    char *path = realpath(access(beside, F_OK) == 0 ? beside : given, NULL);
    const char *fault = path ? add_job_at(job, path) : error_text(errno);
    if (fault)
        log_warn("cannot control %s: %s", given, fault);
    free(path);
    free(beside);
    return !fault;
}

static struct control *open_if_local(const char *folder)
{
    struct control *control = control_open(folder, 0);
    if (!control) {
        log_warn("cannot control %s: %s", folder, error_text(errno));
    } else if (control->job.boot && control->job.boot != job_identity_here(0).boot) {
        log_warn("cannot control %s: its job runs on another machine; run this command there", folder);
        control_close(control);
        return NULL;
    }
    return control;
}

/* All processes get the same moment, a little ahead, and the command returns when that has passed. */
static bool give_order(const struct job *job, bool opens)
{
    ARRAY(struct control *) controls = {0};
    array_each (folder, &job->folders) {
        struct control *control = open_if_local(*folder);
        if (control)
            *array_push(&controls) = control;
    }
    bool reaches_all = controls.count == job->folders.count;
    int64_t ns = clock_ns(CLOCK_MONOTONIC) + CONTROL_NOTICE_NS;
    array_each (control, &controls) {
        if (reaches_all && control_order_until(*control, ns).ns != ns) /* recordings share the file */
            control_add_order(*control, ns, opens);
    }
    array_each (control, &controls)
        control_close(*control);
    array_free(&controls);
    while (reaches_all && clock_ns(CLOCK_MONOTONIC) <= ns)
        clock_sleep(NS_PER_MS);
    if (reaches_all)
        log_info("%s the capture window", opens ? "opened" : "closed");
    return reaches_all;
}

static bool put_marks(const struct job *job, const char *name)
{
    array_each (folder, &job->folders) {
        struct control *control = open_if_local(*folder);
        if (!control)
            return false;
        control_close(control);
    }
    const paths *recordings = job->hosts.count ? &job->hosts : &job->companions;
    uint64_t tick = clock_ticks();
    size_t marked = 0;
    bool has_failed = false;
    array_each (recording, recordings) {
        int error = control_add_mark(*recording, name, tick);
        marked += !error;
        if (!error || error == -ENOENT) /* it has just ended */
            continue;
        log_warn("cannot mark %s: %s", *recording,
                 error == -E2BIG ? "it has as many marks, or names of marks, as it can hold" : error_text(error));
        has_failed = true;
    }
    if (marked)
        log_info("marked %zu process%s", marked, marked == 1 ? "" : "es");
    else if (!has_failed)
        log_warn("there is nothing to mark: none of the job's running processes has recorded anything");
    return marked && !has_failed;
}

static void paths_free(paths *list)
{
    array_each (path, list)
        free(*path);
    array_free(list);
}

int control_main(int count, char **arguments)
{
    static const struct option flags[] = {{"help", no_argument, NULL, 'h'}, {0}};
    /* A mark's name is whatever comes last, even if it looks like a flag. */
    const char *mark = count > 3 && strcmp(arguments[count - 2], "mark") == 0 ? arguments[--count] : NULL;
    int flag = flag_next(count, arguments, ":h", flags);
    if (flag != -1) {
        if (flag == 'h')
            fputs(help, stdout);
        return flag == 'h' ? 0 : EXIT_BAD_INPUT;
    }
    const char *verb = arguments[count - 1];
    bool starts = strcmp(verb, "start") == 0;
    if (!mark && strcmp(verb, "mark") == 0 && count - optind > 1)
        return usage_error("mark needs a name");
    if (count - optind < 2 || !(mark || starts || strcmp(verb, "stop") == 0))
        return usage_error("expected a recording, and then start, stop or mark NAME");
    if (mark && (!*mark || strlen(mark) > MARK_NAME_MAX_BYTES))
        return usage_error("a mark's name has 1 to %d bytes", MARK_NAME_MAX_BYTES);

    struct job job = {0};
    bool is_done = true;
    for (int index = optind; index < count - 1; index++)
        is_done &= add_job(&job, arguments[index]);
    is_done = is_done && (mark ? put_marks(&job, mark) : give_order(&job, starts));
    paths_free(&job.folders);
    paths_free(&job.hosts);
    paths_free(&job.companions);
    return is_done ? 0 : EXIT_BAD_INPUT;
}
