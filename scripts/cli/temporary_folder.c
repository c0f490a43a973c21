#include "scripts/cli/temporary_folder.h"

#include "core/containers.h"
#include "core/files.h"
#include "core/job.h"
#include "core/log.h"
#include "scripts/cli/run/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define PREFIX "zprof-temporary-"
/* Made once the lock is held, so that a folder which is only being set up does not pass for abandoned. */
#define MARK ".locked"

static int open_folder(int parent, const char *name)
{
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* A kill of a whole container or control group takes the cleaner too. */
static bool remove_if_abandoned(int parent, const char *name, void *parent_path)
{
    int folder = strncmp(name, PREFIX, strlen(PREFIX)) == 0 ? open_folder(parent, name) : -1;
    if (folder < 0)
        return true;
    struct stat status;
    if (fstat(folder, &status) == 0 && status.st_uid == geteuid() && faccessat(folder, MARK, F_OK, 0) == 0 &&
        flock(folder, LOCK_EX | LOCK_NB) == 0) {
        char *path = text_format("%s/%s", (const char *)parent_path, name);
        folder_remove_in_place(path);
        free(path);
    }
    close(folder);
    return true;
}

__attribute__((noreturn)) static void clean_up_after(const struct temporary_folder *folder)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    prctl(PR_SET_NAME, JOB_NAME);
    close(folder->lock);
    if (flock(open_folder(AT_FDCWD, folder->path), LOCK_EX) == 0)
        folder_remove_in_place(folder->path);
    _exit(0);
}

bool temporary_folder_make(struct temporary_folder *folder)
{
    char *parent = getenv("TMPDIR");
    parent = parent && *parent ? parent : P_tmpdir;
    *folder = (struct temporary_folder){text_format("%s/" PREFIX "XXXXXX", parent), -1, -1};
    if (!mkdtemp(folder->path)) {
        log_warn("cannot make a temporary folder in %s: %s; set TMPDIR to a writable folder", parent,
                 error_text(errno));
        free(folder->path);
        return false;
    }
    folder->lock = open_folder(AT_FDCWD, folder->path);
    if (flock(folder->lock, LOCK_EX) != 0)
        return true;
    mknodat(folder->lock, MARK, S_IFREG | 0600, 0);
    folder->cleaner = fork();
    if (folder->cleaner == 0)
        clean_up_after(folder);
    if (folder->cleaner > 0) /* out of the way of a signal to the group */
        setpgid(folder->cleaner, folder->cleaner);
    int listing = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (listing >= 0) {
        directory_visit(listing, remove_if_abandoned, parent);
        close(listing);
    }
    return true;
}

void temporary_folder_remove(struct temporary_folder *folder)
{
    folder_remove_in_place(folder->path);
    if (folder->cleaner > 0) {
        kill(folder->cleaner, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(folder->cleaner, NULL, 0));
    }
    if (folder->lock >= 0)
        close(folder->lock);
    free(folder->path);
}
