#include "scripts/cli/jobs/watch.h"

#include "core/containers.h"
#include "core/files.h"
#include "core/format.h"
#include "core/run.h"
#include "scripts/cli/jobs/export_job.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* A host that crashed is often started again at once, and its successor should find the names free. */
#define RESTART_NS (500 * NS_PER_MS)

/* Linux 6.15's struct pidfd_info, as far as its exit status. */
struct process_info {
    uint64_t mask, cgroup;
    uint32_t ids[11];
    int32_t wait_status;
};
#define GET_PROCESS_INFO _IOWR(0xFF, 11, struct process_info)
#define INFO_HAS_EXIT 8

/* Only a parent can wait for it. Others find it in /proc until the parent has, and in the pidfd afterwards. */
int watch_find_status(pid_t host, int pidfd)
{
    char path[32], stat[KIB];
    snprintf(path, sizeof path, "/proc/%d/stat", host);
    file_read_text(path, stat, sizeof stat);
    struct process_info info = {.mask = INFO_HAS_EXIT};
    if (ioctl(pidfd, GET_PROCESS_INFO, &info) == 0 && info.mask & INFO_HAS_EXIT)
        return info.wait_status;
    const char *name_end = strrchr(stat, ')');
    bool has_ended = name_end && (strncmp(name_end, ") Z", 3) == 0 || strncmp(name_end, ") X", 3) == 0);
    return has_ended ? (int)strtol(strrchr(stat, ' '), NULL, 10) : STATUS_UNKNOWN;
}

static bool is_left_unexported(int state_fd, pid_t host)
{
    static struct state state;
    file_read_at(state_fd, &state, offsetof(struct state, samples), 0);
    return state.identity.pid == (uint32_t)host && !state.end_tick && !state.is_exported;
}

/* A host that dropped its privileges took the recording along, and must gain nothing from what it put there. */
static bool become_owner(const struct stat *recording)
{
    return geteuid() != 0 || recording->st_uid == 0 ||
           (setgroups(0, NULL) == 0 && setgid(recording->st_gid ? recording->st_gid : recording->st_uid) == 0 &&
            setuid(recording->st_uid) == 0);
}

void watch_export(struct job job, int status)
{
    bool has_exited = status != STATUS_UNKNOWN;
    char report[PATH_MAX], infix[16];
    snprintf(report, sizeof report, "%s", job.report);
    snprintf(infix, sizeof infix, ".%d", job.options.host);
    if (job.options.report_name_is_shared && close(open(report, O_WRONLY | O_CREAT | O_EXCL, 0666)) != 0)
        path_add_infix(report, infix);
    job.report = report;
    job.options.keeps |= !has_exited; /* it may have been killed, and its user was told to recover from there */
    export_job_perform(&job, has_exited);
}

void watch_host(const struct job *job)
{
    bool has_pidfd = fcntl(JOB_HOST_FD, F_GETFD) >= 0;
    if (has_pidfd)
        TEMP_FAILURE_RETRY(poll(&(struct pollfd){JOB_HOST_FD, POLLIN, 0}, 1, -1));
    int status = has_pidfd ? watch_find_status(job->options.host, JOB_HOST_FD) : STATUS_UNKNOWN;
    if (status != STATUS_UNKNOWN && WIFSIGNALED(status))
        return;
    if (status == STATUS_UNKNOWN && has_pidfd)
        clock_sleep(RESTART_NS);

    char *state_path = text_format("%s/" STATE_FILE, job->recording);
    int state = open(state_path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    free(state_path);
    /* The lock waits for the host where there is no pidfd, and keeps the next run from moving the recording aside. */
    struct stat recording;
    if (is_left_unexported(state, job->options.host) && (flock(state, LOCK_SH) == 0 || has_pidfd) &&
        is_left_unexported(state, job->options.host) && lstat(job->recording, &recording) == 0 &&
        become_owner(&recording))
        watch_export(*job, status);
}
